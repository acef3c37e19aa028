#!/bin/sh
# Starts the code interpreter unless it runs, and ends once its port listens.
#
# Code written for E2B expects to be root. sudo would drop some variables, such
# as PYTHONPATH, so they are set again behind it.
start='exec /usr/bin/python3 -P -m airlock_interpreter'

if [ "$(id -u)" != 0 ] && sudo -n true 2>/dev/null; then
	{ export -p && echo "export HOME=/root USER=root LOGNAME=root; $start"; } | sudo -n /bin/sh
else
	eval "$start"
fi
