#!/bin/sh
# Runs in the sandbox: looks for anything shaped like the demo's token.
token='demo-token-[0-9a-f]{32}'

count() {
	printf '%-38s %s found\n' "$1:" "$(grep -acE "$token")"
}

env | count "its environment"
cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | count "every process's environment and argv"
find / \( -path /usr -o -path /proc -o -path /sys -o -path /dev \) -prune -o -type f \
	-exec cat {} + 2>/dev/null | count "every file but the system's programs"
