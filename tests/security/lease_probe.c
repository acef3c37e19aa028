/*
 * lease_probe FILE...: a lease's holder, confined as a gateway is. It prints
 * how opening each file and making a socket went, then relays between the lease
 * on descriptor 0 and the test on descriptor 1, which plays the gateway.
 */
#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/jail.h"
#include "base/log.h"
#include "base/loop.h"

static void report(const char *what, int fd)
{
	log_say("%s: %s", what, fd >= 0 ? "opened" : strerrorname_np(errno));
}

static void on_readable(struct watch *w, UNUSED int events)
{
	uint8_t room[4 * KIB];
	ssize_t n = read(w->ev.fd, room, sizeof(room));
	struct err e;

	if (n <= 0 ||
	    fd_write_all(1 - w->ev.fd, slice_of(room, (size_t)n), &e) < 0)
		loop_stop(w->loop);
}

int main(int argc, char **argv)
{
	REQUIRE(dup2(socket(AF_INET, SOCK_DGRAM, 0), JAIL_UDP_FD) >= 0);
	struct loop *loop = loop_new();
	struct watch ends[2];
	struct err e;

	if (jail_enter(&(struct jail_limits){256 * MIB, 64}, &e) < 0) {
		log_say("%s", e.text);
		return 1;
	}
	for (int i = 1; i < argc; i++)
		report(argv[i], open(argv[i], O_RDONLY | O_CLOEXEC));
	report("socket", socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
	for (int fd = 0; fd < 2; fd++) {
		watch_init(&ends[fd], loop, fd, on_readable);
		watch_set(&ends[fd], WATCH_READ);
	}
	loop_run(loop);
	_exit(0);
}
