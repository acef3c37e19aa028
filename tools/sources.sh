#!/bin/sh
# Lists the C files below a folder, but for generators and those named after it.
cd "$1" || exit
shift
find . -name '*.c' ! -name '*_gen.c' | sed 's#^\./##' | sort | grep -vxF -e "$(printf '%s\n' "$@" -)" || true
