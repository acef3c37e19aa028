#!/usr/bin/env bash
# usage: build.sh BUILD OUTPUT.deb
# Packages a finished Meson build, whatever its prefix. It needs no root.
set -euo pipefail
umask 022

here=$(dirname "$(readlink -f "$0")")
build=$(realpath -e "$1")
output=$(realpath -m "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

meson install -C "$build" --no-rebuild --quiet --strip --destdir "$work/staged"
prefix=$(find staged -path '*/libexec/airlock' -printf '/%P')
prefix=${prefix%/libexec/airlock}
mkdir -p root/DEBIAN root/etc/default debian
mv "staged$prefix" root/usr

sed -i 's|^ExecStart=".*/libexec/|ExecStart="/usr/libexec/|' root/usr/lib/systemd/system/airlock.service
mv root/usr/share/zsh/{site-functions,vendor-completions}
gzip -9n root/usr/share/man/man1/*
install -m644 "$here/default" root/etc/default/airlock
install "$here"/{postinst,prerm,postrm} root/DEBIAN
echo /etc/default/airlock >root/DEBIAN/conffiles
(cd root && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)

touch debian/control # dpkg-shlibdeps insists on one
mapfile -t programs < <(find root/usr/bin root/usr/libexec -type f ! -name airlock-service)
libraries=$(dpkg-shlibdeps -O --warnings=0 "${programs[@]}")
version=$(root/usr/bin/airlock --version)

cat - "$here/control" >root/DEBIAN/control <<END
Package: airlock
Version: ${version#airlock }
Architecture: $(dpkg --print-architecture)
Maintainer: ${DEBFULLNAME:-The airlock project}${DEBEMAIL:+ <$DEBEMAIL>}
Installed-Size: $(du -sk --apparent-size root | cut -f1)
Depends: ${libraries#shlibs:Depends=}, ca-certificates, passwd (>= 1:4.13)
END
dpkg-deb --root-owner-group -Zgzip --build root "$output" >/dev/null
