#!/usr/bin/env bash
# usage: root.sh DEPENDS
# Writes the image's first layer to standard output, as a tar: this machine's
# release of Debian, with the package's dependencies and without airlock.
set -euo pipefail

# The image's /usr is also the `host` template, hence the tools.
packages='curl e2fsprogs git python3 tini'
[[ $(dpkg --print-architecture) != amd64 ]] || packages+=' qemu-system-x86'
packages+=" $(sed -E 's/ *(\([^)]*\)|\|[^,]*)//g; s/,//g' <<<"$1")"

if ! grep -qsx ID=debian /etc/os-release; then
	echo "root.sh: build the image on Debian, so that its libraries are the package's" >&2
	exit 1
fi
suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
# shellcheck disable=SC2016
sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
	'Origin: Debian' 'Identifier: Packages' 'Component: main' |
	grep -E "^deb https?://[^@ ]+ $suite(-updates|-security)? " | sort -u) || true
[[ $sources == *" $suite main"* ]] || sources=

if ((EUID == 0)); then mode=root; else mode=unshare; fi

# tini gets another name because airlock shares its cgroup only with its own.
# shellcheck disable=SC2016
exec mmdebstrap --mode=$mode --variant=apt --format=tar \
	--include="$packages" \
	--aptopt='Acquire::Languages "none"' \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-include=/usr/share/doc/*/copyright' \
	--dpkgopt='path-exclude=/usr/share/locale/*/*' \
	--skip=output/dev \
	--customize-hook='chroot "$1" sh -ec "
		useradd --uid 1000 --home-dir /var/lib/airlock -K SUB_UID_COUNT=0 -K SUB_GID_COUNT=0 airlock
		install -d -m755 -o airlock -g airlock /var/lib/airlock
		ln -s /usr/bin/tini /usr/local/bin/airlock-reaper
		find /usr -type f -perm /6000 -exec chmod ug-s {} +
		rm -f /etc/hostname /etc/resolv.conf"' \
	"$suite" - ${sources:+"$sources"}
