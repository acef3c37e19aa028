#!/bin/sh
# Runs a line of Python in a fresh sandbox, and prints the answer as JSON.
#
# AIRLOCK_API_KEY=$(airlock key create example) sh task.sh

# The key goes by standard input, as other users can read a command's arguments.
curl --silent --show-error --fail-with-body "${AIRLOCK_URL:-http://127.0.0.1:8080}/api/tasks" \
	--json '{"code": "output = args[\"a\"] * args[\"b\"]", "args": {"a": 6, "b": 7}}' \
	--header @- <<EOF
Authorization: Bearer $AIRLOCK_API_KEY
EOF
