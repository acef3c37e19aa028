#!/usr/bin/env bash
# Runs a command in an emulated machine that has Debian's cloud kernel, cgroup v2
# and a KVM that works. It has no network. It sees this machine's /usr and /etc
# and the folders given, read-only and in place, so no image is built.
#
# usage: emulated_host.sh AIRLOCK KERNEL.deb OUTPUT [FOLDER...] -- COMMAND...
#
# The command runs in the present folder, as root or as the uid in
# AIRLOCK_TEST_UID, and may write to OUTPUT.
# Its environment has AIRLOCK_TEST_KERNEL, a prepared guest kernel.
set -euo pipefail

die() { echo "emulated host: $*" >&2; exit 1; }

((EUID == 0)) || die "needs root, for virtiofsd"
if [[ ${1-} != --unshared ]]; then
	exec unshare --mount --pid --net --fork --kill-child --mount-proc "$0" --unshared "$@"
fi

airlock=$2 package=$3 output=$(realpath "$4") folders=(/usr /etc "$PWD")
uid=$((${AIRLOCK_TEST_UID:-0}))
shift 4
while [[ $1 != -- ]]; do
	folders+=("$(realpath "$1")")
	shift
done
shift
virtiofsd=$(PATH=/usr/libexec:/usr/lib/qemu:$PATH command -v virtiofsd) || die "virtiofsd is missing"

# All that is made here is in a tmpfs that ends with our mount namespace.
work=$output/.work root=$output/.work/root
mkdir -p "$work"
mount -t tmpfs -o mode=755 work "$work"
umask 022

make_root() {
	local folder
	mkdir -p "$root"/{dev,proc,sys,run,tmp,var/tmp,root,guest}
	for folder in bin sbin lib lib64; do ln -s "usr/$folder" "$root/$folder"; done
	for folder in "${folders[@]}"; do
		mount --mkdir --bind -o ro "$folder" "$root$folder"
	done
	mount --mkdir --bind "$output" "$root$output"
}

add_kernel() {
	local release
	release=$(AIRLOCK_HOME=$work/state "$airlock" kernel install --from "$package")
	mv "$work"/state/kernel/current/* "$root/guest"
	dpkg-deb --extract "$package" "$root/kernel"
	[[ -e $root/kernel/lib ]] || ln -s usr/lib "$root/kernel/lib"
	PATH=$PATH:/usr/sbin depmod --basedir "$root/kernel" "$release"
	printf '#!/bin/sh\nexec /sbin/modprobe --dirname /kernel "$@"\n' >"$root/modprobe"
	chmod +x "$root/modprobe"
}

add_init() {
	cat >"$root/init" <<END
#!/bin/bash
export PATH=/usr/local/bin:/usr/bin:/usr/sbin HOME=/run LANG=C.UTF-8 AIRLOCK_TEST_KERNEL=/guest
trap 'echo b >/proc/sysrq-trigger' EXIT
set -e
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t cgroup2 cgroup /sys/fs/cgroup
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
mount -t devtmpfs dev /dev
mount --mkdir -t devpts -o ptmxmode=666 pts /dev/pts
mount --mkdir -t tmpfs shm /dev/shm
mount -t tmpfs -o mode=1777 run /run
ln -s /proc/self/fd /dev/fd
echo /modprobe >/proc/sys/kernel/modprobe
/modprobe --all virtio_blk tun kvm_amd
chmod 666 /dev/kvm /dev/net/tun
ip link set lo up
mount --mkdir /dev/vda /run/disk
chmod 1777 /run/disk
for folder in ${folders[*]@Q} ${output@Q}; do
	[[ \$folder != /tmp/* ]] || mount --mkdir --bind "\$folder" "/run/disk\${folder#/tmp}"
done
mount --rbind /run/disk /tmp
cd ${PWD@Q}
set +e
setpriv --reuid=$uid --regid=$uid --clear-groups ${*@Q} </dev/null 2>&1 | cat
echo \${PIPESTATUS[0]} >${output@Q}/.status
END
	chmod +x "$root/init"
}

# Without this the kernel measures the clock, which can hang on a busy host.
clock_khz() {
	awk '/^cpu MHz/ { printf "%d", $4 * 1000; exit }' /proc/cpuinfo
}

boot() {
	local memory=4G
	truncate -s 64G "$work/disk"
	PATH=$PATH:/usr/sbin mkfs.ext4 -q -O ^has_journal "$work/disk"
	"$virtiofsd" "--socket-path=$work/fs.sock" -o "source=$root,cache=always,log_level=err" &
	until [[ -S $work/fs.sock ]]; do
		kill -0 $! || die "virtiofsd failed"
		sleep 0.1
	done
	qemu-system-x86_64 -nodefaults -no-user-config -display none -no-reboot \
		-machine q35,memory-backend=ram -accel tcg -cpu EPYC,+svm,+npt -m $memory \
		-object memory-backend-memfd,id=ram,size=$memory,share=on \
		-chardev "socket,id=fs,path=$work/fs.sock" -device vhost-user-fs-pci,chardev=fs,tag=root \
		-drive "file=$work/disk,format=raw,if=virtio,cache=unsafe,discard=on" \
		-serial stdio -kernel "$root/guest/vmlinux" -append "console=ttyS0 loglevel=3 panic=-1
			root=root rootfstype=virtiofs rw init=/init tsc_early_khz=$(clock_khz) tsc=reliable
			no_timer_check mitigations=off cryptomgr.notests init_on_alloc=0" </dev/null
}

rm -f "$output/.status"
chown "$uid" "$output"
make_root
add_kernel
add_init "$@"
boot 2> >(grep -v -e "TCG doesn't support" -e "Unexpected poll revents" >&2)
[[ -s $output/.status ]] || die "the machine stopped before the command had ended"
exit "$(<"$output/.status")"
