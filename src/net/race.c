#include "net/race.h"

#include <errno.h>
#include <netinet/tcp.h>

#include "base/fd.h"
#include "net/address.h"

#define HEAD_START_MS 250

/* So that a silent stream outlives a NAT's memory, and a dead one ends. */
#define KEEPALIVE_IDLE_S 60
#define KEEPALIVE_INTERVAL_S 15

static int open_socket(int family)
{
	static const struct {
		int level, name, value;
	} options[] = {
		{IPPROTO_TCP, TCP_NODELAY, 1},
		{IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_IDLE_S},
		{IPPROTO_TCP, TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S},
		{SOL_SOCKET, SO_KEEPALIVE, 1},
	};
	AUTO(closep)
	int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	for (size_t i = 0; fd >= 0 && i < ARRAY_LEN(options); i++)
		if (setsockopt(fd, options[i].level, options[i].name,
			       &options[i].value, sizeof(int)) < 0)
			return -1;
	return TAKE_FD(fd);
}

static void finish(struct race *r, int fd)
{
	race_cancel(r);
	r->on_done(r, fd);
}

static bool lacks_route(int error)
{
	return error == ENETUNREACH || error == EAFNOSUPPORT ||
	       error == EADDRNOTAVAIL;
}

static void attempt_failed(struct race_attempt *a, int error)
{
	struct race *r = a->race;
	char text[INET6_ADDRSTRLEN];

	watch_stop(&a->io);
	closep(&a->fd);
	/* That this machine has no IPv6 is the least telling cause. */
	if (r->failed++ == 0 || !lacks_route(error)) {
		addr_format(&a->addr, text);
		errno = error;
		err_fill_sys(&r->error, "connect to %s port %u", text, r->port);
		r->error.code = error == ETIMEDOUT ? ERR_TIMEOUT : ERR_FAILED;
		r->winner = a->addr;
	}
	timer_start(&r->next, 0);
}

static void on_writable(struct watch *w, UNUSED int events)
{
	struct race_attempt *a = CONTAINER_OF(w, struct race_attempt, io);
	socklen_t len = sizeof(int);
	int error = 0;

	if (getsockopt(a->fd, SOL_SOCKET, SO_ERROR, &error, &len) < 0)
		error = errno;
	if (error != 0) {
		attempt_failed(a, error);
		return;
	}
	a->race->winner = a->addr;
	finish(a->race, TAKE_FD(a->fd));
}

static void start_next(struct race *r)
{
	struct race_attempt *a = &r->attempts[r->started++];
	union socket_address to;
	socklen_t len = address_to_socket(&a->addr, r->port, &to);

	a->fd = open_socket(to.any.sa_family);
	if (a->fd < 0 ||
	    (connect(a->fd, &to.any, len) < 0 && errno != EINPROGRESS)) {
		attempt_failed(a, errno);
		return;
	}
	watch_init(&a->io, r->loop, a->fd, on_writable);
	watch_set(&a->io, WATCH_WRITE);
	timer_start(&r->next, HEAD_START_MS);
}

static void on_next(struct timer *t)
{
	struct race *r = CONTAINER_OF(t, struct race, next);

	if (r->started < r->nattempts)
		start_next(r);
	else if (r->failed == r->nattempts)
		finish(r, -1);
}

/* Enters the next address of one family, if there is one and room for it. */
static void enter_next(struct race *r, const struct addr *addrs, size_t naddrs,
		       size_t *cursor, bool v4)
{
	while (*cursor < naddrs && addr_is_v4(&addrs[*cursor]) != v4)
		++*cursor;
	if (*cursor < naddrs && r->nattempts < RACE_ADDRS_MAX)
		r->attempts[r->nattempts++] = (struct race_attempt){
			.race = r, .addr = addrs[(*cursor)++], .fd = -1};
}

void race_start(struct race *r, struct loop *loop, const struct addr *addrs,
		size_t naddrs, uint16_t port,
		void (*on_done)(struct race *r, int fd))
{
	size_t next_v6 = 0, next_v4 = 0;

	REQUIRE(naddrs > 0);
	*r = (struct race){.loop = loop, .port = port, .on_done = on_done};
	timer_init(&r->next, loop, on_next);
	while (r->nattempts < MIN(naddrs, RACE_ADDRS_MAX)) {
		enter_next(r, addrs, naddrs, &next_v6, false);
		enter_next(r, addrs, naddrs, &next_v4, true);
	}
	start_next(r);
}

void race_cancel(struct race *r)
{
	timer_stop(&r->next);
	for (size_t i = 0; i < r->nattempts; i++) {
		watch_stop(&r->attempts[i].io);
		closep(&r->attempts[i].fd);
	}
}
