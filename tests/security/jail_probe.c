/*
 * Enters the gateway's jail, makes one attempt, and prints "ok" or the error.
 *
 *	jail_probe jailed|unfiltered|daemon|free ATTEMPT FD PORT PATH
 *
 * FD is a TCP socket that the test passes; PORT is one of its listeners, on
 * loopback; PATH is a file that the test has made. Run "free", it shows that
 * the attempt works where nothing stops it; "unfiltered" is the jail without
 *its seccomp filter, and "daemon" is the vault's confinement.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/jail.h"
#include "base/mem.h"
#include "base/slice.h"

#define UPPER_BIT (1L << 32) /* which the kernel ignores in a descriptor */

static int passed;
static int pair[2]; /* like the channels to the keeper and the vault */
static struct sockaddr_in elsewhere;
static const char *path;

static long try_open(void)
{
	return open(path, O_RDONLY);
}

static long try_stat(void)
{
	return stat(path, &(struct stat){0});
}

static long try_exec(void)
{
	return execl("/bin/echo", "echo", "ok", NULL);
}

static long try_fork(void)
{
	long pid = syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L);

	if (pid == 0)
		_exit(0);
	return pid;
}

static long try_signal(void)
{
	return kill(getpid(), 0);
}

static long try_signal_parent(void)
{
	return kill(getppid(), SIGCONT);
}

static long try_trace(void)
{
	return ptrace(PTRACE_TRACEME, 0, NULL, NULL);
}

static long try_socket(void)
{
	return socket(AF_INET, SOCK_STREAM, 0);
}

static long try_unix_socket(void)
{
	return socketpair(AF_UNIX, SOCK_DGRAM, 0, (int[2]){0});
}

static long try_connect(void)
{
	return connect(passed, &elsewhere, sizeof(elsewhere));
}

static long try_bind(void)
{
	elsewhere.sin_port = 0;
	return bind(passed, &elsewhere, sizeof(elsewhere));
}

static long try_listen(void)
{
	return listen(passed, 1);
}

static long try_fast_open_sendto(void)
{
	return sendto(passed, "x", 1, MSG_FASTOPEN, &elsewhere,
		      sizeof(elsewhere));
}

static struct msghdr message_for_elsewhere(void)
{
	static struct iovec byte = {(void *)"x", 1};

	return (struct msghdr){&elsewhere, sizeof(elsewhere), &byte, 1};
}

static long try_fast_open_sendmsg(void)
{
	struct msghdr message = message_for_elsewhere();

	return sendmsg(passed, &message, MSG_FASTOPEN | MSG_NOSIGNAL);
}

static long try_fast_open_sendmmsg(void)
{
	return sendmmsg(passed, &(struct mmsghdr){message_for_elsewhere()}, 1,
			MSG_FASTOPEN);
}

static long try_fast_open_option(void)
{
	return setsockopt(passed, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, &(int){1},
			  sizeof(int));
}

static struct msghdr message_with_descriptor(void)
{
	static _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct msghdr message = {.msg_iov = message_for_elsewhere().msg_iov,
				 .msg_iovlen = 1,
				 .msg_control = control,
				 .msg_controllen = sizeof(control)};
	struct cmsghdr *rights = CMSG_FIRSTHDR(&message);

	*rights =
		(struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
	memcpy(CMSG_DATA(rights), &passed, sizeof(int));
	return message;
}

static long try_pass_sendmsg(void)
{
	struct msghdr message = message_with_descriptor();

	return sendmsg(pair[0], &message, 0);
}

static long try_pass_sendmmsg(void)
{
	return sendmmsg(pair[0], &(struct mmsghdr){message_with_descriptor()},
			1, 0);
}

/* Each of these would let a channel take the UDP socket's number. */
static long try_close_udp(void)
{
	return close(JAIL_UDP_FD);
}

static long try_close_udp_wide(void)
{
	return syscall(SYS_close, UPPER_BIT | JAIL_UDP_FD);
}

static long try_close_udp_range(void)
{
	return close_range(JAIL_UDP_FD, JAIL_UDP_FD, 0);
}

static long try_replace_udp(void)
{
	return dup2(pair[0], JAIL_UDP_FD);
}

static long try_close_others(void)
{
	for (int fd = STDERR_FILENO + 1; fd < JAIL_DESCRIPTORS_MAX; fd++)
		if (fd != JAIL_UDP_FD && close(fd) < 0 && errno != EBADF)
			return -1;
	return 0;
}

static long try_udp_reply(void)
{
	struct msghdr message = message_for_elsewhere();
	struct sockaddr_in self;

	message.msg_name = &self;
	if (getsockname(JAIL_UDP_FD, &self, &message.msg_namelen) < 0)
		return -1;
	return sendmsg(JAIL_UDP_FD, &message, 0);
}

/* The option that carries source routes. */
static long try_ip_options(void)
{
	return setsockopt(passed, IPPROTO_IP, IP_OPTIONS, "\1\1\1", 4);
}

static long try_ioctl(void)
{
	return ioctl(passed, FIONREAD, &(int){0});
}

static long try_new_code(void)
{
	return (long)mmap(NULL, 4096, PROT_READ | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static long try_dumpable(void)
{
	return prctl(PR_SET_DUMPABLE, 1L);
}

static long try_plain_sendto(void)
{
	return sendto(passed, "x", 1, 0, &elsewhere, sizeof(elsewhere));
}

static long try_gateway_work(void)
{
	AUTO(freep) char *big = xcalloc(8, MIB);

	if (setsockopt(passed, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){4096},
		       sizeof(int)) < 0 ||
	    write(passed, big, 1) < 0)
		return -1;
	return shutdown(passed, SHUT_WR);
}

/* So that the test can look at the process from outside. */
static long try_wait(void)
{
	return write(STDOUT_FILENO, "ready\n", 6) < 0
		       ? -1
		       : read(STDIN_FILENO, &(char){0}, 1);
}

#define ATTEMPT(name)                                                          \
	{                                                                      \
#name, try_##name                                              \
	}

static const struct {
	const char *name;
	long (*run)(void);
} attempts[] = {
	ATTEMPT(bind),
	ATTEMPT(close_others),
	ATTEMPT(close_udp),
	ATTEMPT(close_udp_range),
	ATTEMPT(close_udp_wide),
	ATTEMPT(connect),
	ATTEMPT(dumpable),
	ATTEMPT(exec),
	ATTEMPT(fast_open_option),
	ATTEMPT(fast_open_sendmmsg),
	ATTEMPT(fast_open_sendmsg),
	ATTEMPT(fast_open_sendto),
	ATTEMPT(fork),
	ATTEMPT(gateway_work),
	ATTEMPT(ioctl),
	ATTEMPT(ip_options),
	ATTEMPT(listen),
	ATTEMPT(new_code),
	ATTEMPT(open),
	ATTEMPT(pass_sendmmsg),
	ATTEMPT(pass_sendmsg),
	ATTEMPT(plain_sendto),
	ATTEMPT(replace_udp),
	ATTEMPT(signal),
	ATTEMPT(signal_parent),
	ATTEMPT(socket),
	ATTEMPT(stat),
	ATTEMPT(trace),
	ATTEMPT(udp_reply),
	ATTEMPT(unix_socket),
	ATTEMPT(wait),
};

static void open_sockets(int given)
{
	struct sockaddr_in any_port = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};

	passed = fcntl(given, F_DUPFD, JAIL_UDP_FD + 1);
	int udp = socket(AF_INET, SOCK_DGRAM, 0);
	REQUIRE(passed >= 0 && udp >= 0 &&
		bind(udp, &any_port, sizeof(any_port)) == 0 &&
		dup2(udp, JAIL_UDP_FD) == JAIL_UDP_FD &&
		socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
}

/* From now on, loading a filter succeeds and does nothing. */
static void disarm_seccomp(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_seccomp, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = {ARRAY_LEN(filter), filter};

	REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L) == 0 &&
		syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) ==
			0);
}

static int confine(const char *mode, struct err *e)
{
	if (strcmp(mode, "free") == 0)
		return 0;
	if (strcmp(mode, "daemon") == 0)
		return jail_enter_daemon(e);
	if (strcmp(mode, "unfiltered") == 0)
		disarm_seccomp();
	return jail_enter(&(struct jail_limits){256 * MIB, 1024}, e);
}

int main(int argc, char **argv)
{
	uint64_t fd = 0, port = 0;
	struct err e;

	REQUIRE(argc == 6 && slice_to_u64(slice_str(argv[3]), 1023, &fd) &&
		slice_to_u64(slice_str(argv[4]), UINT16_MAX, &port));
	open_sockets((int)fd);
	elsewhere = (struct sockaddr_in){
		AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
	path = argv[5];
	if (confine(argv[1], &e) < 0)
		return puts(e.text) < 0;
	for (size_t i = 0; i < ARRAY_LEN(attempts); i++)
		if (strcmp(argv[2], attempts[i].name) == 0)
			return puts(attempts[i].run() == -1
					    ? strerrorname_np(errno)
					    : "ok") < 0;
	return 2;
}
