/* The system calls left to a jailed process. Every other fails with EPERM. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/filter_gen.h"

#define ALLOW(call, ...) FILTER_RULE(SCMP_ACT_ALLOW, call, __VA_ARGS__)
#define ALLOW_OPTION(level, name)                                              \
	ALLOW(setsockopt, ARG_IS(1, level), ARG_IS(2, name))

static const struct filter_rule rules[] = {
	/* Descriptors that it already holds. */
	ALLOW(accept4),
	ALLOW(close),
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

	/* A passed socket is on the host's network: Fast Open would redial. */
	ALLOW(sendmmsg, ARG_LACKS(3, MSG_FASTOPEN)),
	ALLOW(sendmsg, ARG_LACKS(2, MSG_FASTOPEN)),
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

int main(void)
{
	filter_print("jail_filter", SCMP_ACT_ERRNO(EPERM), rules,
		     ARRAY_LEN(rules));
	return 0;
}
