/*
 * Enters the gateway's jail, makes one attempt, and prints "ok" or the error.
 *
 *	jail_probe jailed|free ATTEMPT FD PORT PATH
 *
 * FD is a TCP socket that the test passes; PORT is one of its listeners, on
 * loopback; PATH is a file that the test has made. Run "free", it shows that
 * the attempt works where nothing stops it.
 */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/jail.h"
#include "base/mem.h"
#include "base/slice.h"

static int passed;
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
	ATTEMPT(plain_sendto),
	ATTEMPT(signal),
	ATTEMPT(socket),
	ATTEMPT(stat),
	ATTEMPT(unix_socket),
	ATTEMPT(wait),
};

int main(int argc, char **argv)
{
	uint64_t fd = 0, port = 0;
	struct err e;

	REQUIRE(argc == 6 && slice_to_u64(slice_str(argv[3]), 1023, &fd) &&
		slice_to_u64(slice_str(argv[4]), UINT16_MAX, &port));
	passed = (int)fd;
	elsewhere = (struct sockaddr_in){
		AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
	path = argv[5];
	if (strcmp(argv[1], "free") != 0)
		REQUIRE(jail_enter(&(struct jail_limits){256 * MIB, 1024},
				   &e) == 0);
	for (size_t i = 0; i < ARRAY_LEN(attempts); i++)
		if (strcmp(argv[2], attempts[i].name) == 0)
			return puts(attempts[i].run() == -1
					    ? strerrorname_np(errno)
					    : "ok") < 0;
	return 2;
}
