#!/bin/sh
# The recipe for the template "base". It writes a tar of the root to standard
# output. `airlock template build base` runs a built-in copy of it.
set -eu

packages='ca-certificates curl git iproute2 nodejs npm procps python-is-python3
python3 python3-pip python3-venv sudo'

# On Debian: this machine's release, from the archives that its apt uses. One
# with a login in its address is left out, because the list stays in the root.
# Elsewhere: the stable release, from where mmdebstrap finds it.
suite=stable
sources=
if grep -qsx ID=debian /etc/os-release; then
	suite=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	# shellcheck disable=SC2016
	sources=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) main' \
		'Origin: Debian' 'Identifier: Packages' 'Component: main' |
		grep -E "^deb https?://[^@ ]+ $suite(-updates|-security)? " | sort -u)
fi
case $sources in
*" $suite main"*) set -- "$sources" ;;
*) set -- ;;
esac

if [ "$(id -u)" = 0 ]; then mode=root; else mode=unshare; fi

# shellcheck disable=SC2016
exec mmdebstrap --mode=$mode --variant=apt --format=tar \
	--include="$packages" \
	--aptopt='Acquire::Languages "none"' \
	--dpkgopt='path-exclude=/usr/share/doc/*' \
	--dpkgopt='path-include=/usr/share/doc/*/copyright' \
	--dpkgopt='path-exclude=/usr/share/info/*' \
	--dpkgopt='path-exclude=/usr/share/locale/*/*' \
	--dpkgopt='path-exclude=/usr/share/man/*/*' \
	--skip=output/dev \
	--customize-hook='chroot "$1" sh -ec "
		useradd --create-home --uid 1000 --shell /bin/bash user
		echo \"user ALL=(ALL:ALL) NOPASSWD: SETENV: ALL\" >/etc/sudoers.d/user
		echo \"Defaults !fqdn, !env_reset, !use_pty\" >>/etc/sudoers.d/user
		chmod 440 /etc/sudoers.d/user
		printf \"[global]\\nbreak-system-packages = true\\n\" >/etc/pip.conf
		rm -f /etc/hostname /etc/resolv.conf"' \
	"${suite:-stable}" - "$@"
