/* The filters of base/jail.h. What they refuse fails with EPERM. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/filter_gen.h"
#include "base/jail.h"

#define ALLOW(call, ...) FILTER_RULE(SCMP_ACT_ALLOW, call, __VA_ARGS__)
#define ALLOW_OPTION(level, name)                                              \
	ALLOW(setsockopt, ARG_IS(1, level), ARG_IS(2, name))
#define DENY(call, ...) FILTER_RULE(SCMP_ACT_ERRNO(EPERM), call, __VA_ARGS__)

/*
 * "Any other descriptor" is "one that differs in some bit". A test for
 * inequality would count the upper half too, which the kernel ignores.
 */
#define CLOSE_BY_BIT(n)                                                        \
	ALLOW(close, ARG_BITS(0, 1u << (n), ~(unsigned)JAIL_UDP_FD & 1u << (n)))
#define CLOSE_BY_BITS(n)                                                       \
	CLOSE_BY_BIT(n), CLOSE_BY_BIT((n) + 1), CLOSE_BY_BIT((n) + 2),         \
		CLOSE_BY_BIT((n) + 3)
_Static_assert(JAIL_DESCRIPTORS_MAX == 1 << 16, "each bit needs a rule");

static const struct filter_rule jail_rules[] = {
	/* Descriptors that it already holds. */
	ALLOW(accept4),
	CLOSE_BY_BITS(0),
	CLOSE_BY_BITS(4),
	CLOSE_BY_BITS(8),
	CLOSE_BY_BITS(12),
	ALLOW(fcntl, ARG_IS(1, F_DUPFD_CLOEXEC)),
	ALLOW(fcntl, ARG_IS(1, F_GETFD)),
	ALLOW(fcntl, ARG_IS(1, F_GETFL)),
	ALLOW(fcntl, ARG_IS(1, F_SETFD)),
	ALLOW(fcntl, ARG_IS(1, F_SETFL)),
	ALLOW(getpeername),
	ALLOW(getsockname),
	ALLOW(getsockopt),
	ALLOW(read),
	ALLOW(readv),
	ALLOW(recvfrom),
	ALLOW(recvmmsg),
	ALLOW(recvmsg),
	ALLOW(shutdown),
	ALLOW(write),
	ALLOW(writev),

	/*
	 * Anywhere else it could pass a descriptor, and one that lingers would
	 * hold up the peer that has to close it.
	 */
	ALLOW(sendmsg, ARG_IS(0, JAIL_UDP_FD)),

	/* A passed socket is on the host's network: Fast Open would redial. */
	ALLOW(sendto, ARG_LACKS(3, MSG_FASTOPEN)),
	ALLOW_OPTION(IPPROTO_TCP, TCP_KEEPCNT),
	ALLOW_OPTION(IPPROTO_TCP, TCP_KEEPIDLE),
	ALLOW_OPTION(IPPROTO_TCP, TCP_KEEPINTVL),
	ALLOW_OPTION(IPPROTO_TCP, TCP_NODELAY),
	ALLOW_OPTION(IPPROTO_TCP, TCP_NOTSENT_LOWAT),
	ALLOW_OPTION(SOL_SOCKET, SO_KEEPALIVE),
	ALLOW_OPTION(SOL_SOCKET, SO_LINGER),

	/* The event loop. */
	ALLOW(epoll_create1),
	ALLOW(epoll_ctl),
	ALLOW(epoll_pwait),
	ALLOW(epoll_wait),
	ALLOW(eventfd2),
	ALLOW(futex),
	ALLOW(restart_syscall),
	ALLOW(rt_sigaction),
	ALLOW(rt_sigprocmask),
	ALLOW(rt_sigreturn),
	ALLOW(sched_yield),
	ALLOW(sigaltstack),

	/* Memory, but no new code. */
	ALLOW(brk),
	ALLOW(madvise),
	ALLOW(mlock),
	ALLOW(mmap, ARG_LACKS(2, PROT_EXEC)),
	ALLOW(mprotect, ARG_LACKS(2, PROT_EXEC)),
	ALLOW(mremap),
	ALLOW(munlock),
	ALLOW(munmap),

	/* Time, randomness, and itself. */
	ALLOW(clock_gettime),
	ALLOW(exit),
	ALLOW(exit_group),
	ALLOW(getpid),
	ALLOW(getrandom),
	ALLOW(gettid),
	ALLOW(gettimeofday),
	ALLOW(time),
};

static const struct filter_rule daemon_rules[] = {
	DENY(execve),
	DENY(execveat),

	/* No network, directly or through a ring. */
	DENY(connect),
	DENY(io_uring_setup),
	DENY(socket),
	DENY(socketpair, ARG_ABOVE(0, AF_UNIX)),

	/* Other processes. The last rule is left out for the leak check. */
	DENY(pidfd_getfd),
	DENY(process_vm_readv),
	DENY(process_vm_writev),
	DENY(ptrace),
};

int main(void)
{
	filter_print("jail_filter", SCMP_ACT_ERRNO(EPERM), jail_rules,
		     ARRAY_LEN(jail_rules));
	filter_print("daemon_filter", SCMP_ACT_ALLOW, daemon_rules,
		     ARRAY_LEN(daemon_rules));
	filter_print("sanitized_daemon_filter", SCMP_ACT_ALLOW, daemon_rules,
		     ARRAY_LEN(daemon_rules) - 1);
	return 0;
}
