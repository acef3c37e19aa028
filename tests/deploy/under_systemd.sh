#!/usr/bin/env bash
# usage: under_systemd.sh UNPACKED-PACKAGE
# For tools/emulated_host.sh alone. Starts systemd with no unit but airlock's.
set -euo pipefail
grep -q rootfstype=virtiofs /proc/cmdline || { echo "not in the emulated host" >&2; exit 1; }

if [[ $1 != --inside ]]; then
	for folder in usr etc; do
		mkdir -p "/tmp/$folder"/{upper,work}
		cp -a "$1/$folder/." "/tmp/$folder/upper"
		mount -t overlay -o "lowerdir=/$folder,upperdir=/tmp/$folder/upper,workdir=/tmp/$folder/work" \
			overlay "/$folder"
	done
	mkdir -p /tmp/{lib,units} /var/lib /home /sys/fs/cgroup/systemd
	mount --bind /tmp/lib /var/lib
	cp "$1/DEBIAN"/p* /usr/lib/systemd/system/airlock.service /tmp/units
	for target in default sysinit basic multi-user; do
		printf '[Unit]\nDefaultDependencies=no\n' >"/tmp/units/$target.target"
	done
	mkdir /tmp/units/airlock.service.d
	printf '[Service]\nStandardOutput=append:/tmp/log\n' >/tmp/units/airlock.service.d/log.conf
	# It can hand controllers down only if it is alone in its cgroup.
	unshare --pid --mount --fork --kill-child --mount-proc \
		sh -ec 'echo 0 >/sys/fs/cgroup/systemd/cgroup.procs; exec "$@"' - unshare --cgroup sh -ec '
		umount /sys/fs/cgroup
		mount -t cgroup2 cgroup /sys/fs/cgroup
		exec env container=test SYSTEMD_UNIT_PATH=/tmp/units SYSTEMD_GENERATOR_PATH=/nowhere \
			/lib/systemd/systemd' >/tmp/log 2>&1 &
	outer=$!
	trap 'kill -KILL $outer' EXIT
	until [[ -S /run/systemd/private ]]; do
		kill -0 $outer
		sleep 0.5
	done
	nsenter --all --target "$(pgrep --parent $outer)" "$(realpath "$0")" --inside || { grep -v request_id /tmp/log; exit 1; }
	exit
fi

set -x
eventually() {
	for _ in {1..120}; do
		"$@" && return
		sleep 1
	done
	return 1
}
server() { pgrep --exact --uid airlock airlock-server; }
replaced() { [[ $(server) != "$1" ]] && curl -fsS http://127.0.0.1:8080/healthz; }
unit=/sys/fs/cgroup/system.slice/airlock.service

/tmp/units/postinst configure
systemctl start airlock
eventually replaced ""
AIRLOCK_API_KEY=$(setpriv --reuid=airlock --regid=airlock --init-groups \
	env AIRLOCK_HOME=/var/lib/airlock airlock key create test)
export AIRLOCK_API_KEY AIRLOCK_HOME=/tmp/client

# Each sandbox has its limit, in a cgroup directly below the unit's.
for _ in 1 2 3; do
	sandbox=$(airlock sandbox create --memory 512M)
done
find $unit -type d
[[ $(cat $unit/airlock-*/memory.max | grep -c 536870912) == 3 ]]
airlock sandbox exec "$sandbox" -- sh -c 'echo kept >/dev/shm/file'
status=0
airlock sandbox exec "$sandbox" -- python3 -c 'b"x" * (600 << 20)' || status=$?
((status == 137))

# An upgrade of the package, and then a crash.
before=$(server)
/tmp/units/postinst configure 0.0.1
eventually replaced "$before"
before=$(server)
kill -KILL "$before"
eventually replaced "$before"
[[ $(airlock sandbox exec "$sandbox" -- cat /dev/shm/file) == kept ]]

before=$(server)
systemctl restart airlock
eventually replaced "$before"
systemctl stop airlock
[[ $(systemctl show --value -p Result airlock) == success && -z $(pgrep --uid airlock) ]]
