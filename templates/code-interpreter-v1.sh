#!/bin/sh
# usage: code-interpreter-v1.sh full|slim [BASE.tar]
#
# The recipe for the template "code-interpreter-v1": base, and what
# interpreter/install.sh adds. It writes a tar of the root to standard output.
# `airlock template build code-interpreter-v1` runs a built-in copy of it.
set -eu

here=$(dirname "$0")
size=$1
base=${2-}

# mmdebstrap splits a hook's arguments as a shell would.
quoted() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

if [ -z "$base" ]; then
	base=$here/base.tar
	sh "$here/base.sh" >"$base"
fi
if [ "$(id -u)" = 0 ]; then mode=root; else mode=unshare; fi

# pip and npm trust what this machine does, for the time of the installation.
roots=${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}
[ -r "$roots" ] || roots=/dev/null

exec mmdebstrap --mode=$mode --variant=custom --format=tar \
	--skip=update,output/dev \
	--setup-hook="tar-in $(quoted "$base") /" \
	--customize-hook="copy-in $(quoted "$here/interpreter") /tmp" \
	--customize-hook="upload $(quoted "$roots") /tmp/interpreter/roots.pem" \
	--customize-hook="chroot \"\$1\" sh /tmp/interpreter/install.sh $(quoted "$size")" \
	'' - ''
