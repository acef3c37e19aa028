/*
 * The system calls that nothing in a sandbox may make: those that reach past
 * its namespaces, and the parts of the kernel that programs seldom need and
 * attacks often do. Many would fail anyway for want of a capability.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/filter_gen.h"

#define FAIL(error, call, ...)                                                 \
	FILTER_RULE(SCMP_ACT_ERRNO(error), call, __VA_ARGS__)
#define DENY(call, ...) FAIL(EPERM, call, __VA_ARGS__)
#define DENY_FAMILY(family) FAIL(EAFNOSUPPORT, socket, ARG_IS(0, family))
#define DENY_PROTOCOL(family, test)                                            \
	FAIL(EPROTONOSUPPORT, socket, ARG_IS(0, family), test)
#define SOCKET_TYPE_IS(type) ARG_BITS(1, 0xf, type)

static const struct filter_rule guest_rules[] = {
	/*
	 * Every other namespace needs the capabilities of a new one of these.
	 */
	DENY(clone, ARG_HAS(0, CLONE_NEWUSER)),
	DENY(unshare, ARG_HAS(0, CLONE_NEWUSER)),
	FAIL(ENOSYS, clone3), /* its flags are in memory; callers fall back */
	DENY(setns),

	/* Mounts. */
	DENY(chroot),
	DENY(fsconfig),
	DENY(fsmount),
	DENY(fsopen),
	DENY(fspick),
	DENY(mount),
	DENY(mount_setattr),
	DENY(move_mount),
	DENY(open_by_handle_at),
	DENY(open_tree),
	DENY(pivot_root),
	DENY(umount2),

	/* Typing into a terminal, and loading line disciplines. */
	DENY(ioctl, ARG_IS(1, TIOCLINUX)),
	DENY(ioctl, ARG_IS(1, TIOCSETD)),
	DENY(ioctl, ARG_IS(1, TIOCSTI)),

	/* Keyrings have no namespace. */
	FAIL(ENOSYS, add_key),
	FAIL(ENOSYS, keyctl),
	FAIL(ENOSYS, request_key),

	/* Nor has vsock. Left: Unix, TCP, UDP, and asking about the network. */
	FAIL(EAFNOSUPPORT, socket, ARG_ABOVE(0, AF_NETLINK)),
	FAIL(EAFNOSUPPORT, socketpair, ARG_ABOVE(0, AF_UNIX)),
	DENY_FAMILY(AF_AX25),
	DENY_FAMILY(AF_IPX),
	DENY_FAMILY(AF_APPLETALK),
	DENY_FAMILY(AF_NETROM),
	DENY_FAMILY(AF_BRIDGE),
	DENY_FAMILY(AF_ATMPVC),
	DENY_FAMILY(AF_X25),
	DENY_FAMILY(AF_ROSE),
	DENY_FAMILY(AF_DECnet),
	DENY_FAMILY(AF_NETBEUI),
	DENY_FAMILY(AF_SECURITY),
	DENY_FAMILY(AF_KEY),
	DENY_PROTOCOL(AF_INET, ARG_ABOVE(2, IPPROTO_UDP)),
	DENY_PROTOCOL(AF_INET, SOCKET_TYPE_IS(SOCK_DCCP)),
	DENY_PROTOCOL(AF_INET, SOCKET_TYPE_IS(SOCK_SEQPACKET)),
	DENY_PROTOCOL(AF_INET6, ARG_ABOVE(2, IPPROTO_UDP)),
	DENY_PROTOCOL(AF_INET6, SOCKET_TYPE_IS(SOCK_DCCP)),
	DENY_PROTOCOL(AF_INET6, SOCKET_TYPE_IS(SOCK_SEQPACKET)),
	DENY_PROTOCOL(AF_NETLINK, ARG_ABOVE(2, NETLINK_SOCK_DIAG)),

	/* Large, and io_uring would carry calls past this filter. */
	DENY(bpf),
	DENY(fanotify_init),
	FAIL(ENOSYS, io_uring_enter),
	FAIL(ENOSYS, io_uring_register),
	FAIL(ENOSYS, io_uring_setup),
	DENY(modify_ldt),
	DENY(perf_event_open),
	DENY(uselib),
	DENY(userfaultfd),

	/* The machine itself. */
	DENY(acct),
	DENY(clock_settime),
	DENY(delete_module),
	DENY(finit_module),
	DENY(init_module),
	DENY(ioperm),
	DENY(iopl),
	DENY(kexec_file_load),
	DENY(kexec_load),
	DENY(quotactl),
	DENY(quotactl_fd),
	DENY(reboot),
	DENY(settimeofday),
	DENY(swapoff),
	DENY(swapon),
	DENY(syslog),
	DENY(vhangup),
};

#define DENY_SET_ID(call, mode, ...)                                           \
	DENY(call, ARG_HAS(mode, S_ISUID), __VA_ARGS__),                       \
		DENY(call, ARG_HAS(mode, S_ISGID), __VA_ARGS__)

/*
 * Added when a host folder is writable. What is made there belongs to that
 * folder's owner, and must not run with the owner's rights on the host.
 */
static const struct filter_rule set_id_rules[] = {
	DENY_SET_ID(chmod, 1),
	DENY_SET_ID(creat, 1),
	DENY_SET_ID(fchmod, 1),
	DENY_SET_ID(fchmodat, 2),
	DENY_SET_ID(mknod, 1),
	DENY_SET_ID(mknodat, 2),
	DENY_SET_ID(open, 2, ARG_HAS(1, O_CREAT)),
	DENY_SET_ID(open, 2, ARG_HAS(1, O_TMPFILE)),
	DENY_SET_ID(openat, 3, ARG_HAS(2, O_CREAT)),
	DENY_SET_ID(openat, 3, ARG_HAS(2, O_TMPFILE)),
	FAIL(ENOSYS, openat2), /* its mode is in memory; callers fall back */
};

/* Added for a VMM. RLIMIT_FSIZE does not count what these would reserve. */
static const struct filter_rule vmm_rules[] = {
	FAIL(EOPNOTSUPP, fallocate),
	FAIL(ENOTTY, ioctl, ARG_BITS(1, 0xff00, 'X' << 8)), /* FS_IOC_RESVSP */
};

int main(void)
{
	filter_print("guest_filter", SCMP_ACT_ALLOW, guest_rules,
		     ARRAY_LEN(guest_rules));
	filter_print("set_id_filter", SCMP_ACT_ALLOW, set_id_rules,
		     ARRAY_LEN(set_id_rules));
	filter_print("vmm_filter", SCMP_ACT_ALLOW, vmm_rules,
		     ARRAY_LEN(vmm_rules));
	return 0;
}
