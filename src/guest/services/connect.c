/* Carries a TCP connection to a port on the sandbox's loopback. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "guest/services/call.h"

/* One direction may stall while the other flows, so neither blocks. */
struct tunnel {
	int socket;
	struct call_input input;
	struct slice up; /* of a record, not yet sent */
	bool up_ended, down_ended;
	struct buf down; /* records not yet written */
};

static int dial(const struct sockaddr *to, socklen_t len)
{
	AUTO(closep)
	int fd = socket(to->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || connect(fd, to, len) < 0)
		return -1;
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	return TAKE_FD(fd);
}

static int dial_loopback(uint16_t port, struct err *e)
{
	struct sockaddr_in v4 = {
		AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
	struct sockaddr_in6 v6 = {AF_INET6, htons(port),
				  .sin6_addr = IN6ADDR_LOOPBACK_INIT};
	int fd = dial((struct sockaddr *)&v4, sizeof(v4));

	if (fd >= 0)
		return fd;
	err_fill_sys(e, "connect to port %u in the sandbox", port);
	return dial((struct sockaddr *)&v6, sizeof(v6));
}

/* Takes records from what has been read, until one has something to send. */
static int next_up(struct tunnel *t, struct err *e)
{
	struct record r;

	while (t->up.len == 0 && !t->up_ended) {
		int got =
			record_read(&t->input.records, &t->input.unread, &r, e);

		if (got <= 0)
			return got;
		if (r.type == RECORD_DATA)
			t->up = rd_rest(&r.body);
		t->up_ended = r.type == RECORD_DONE;
		if (t->up_ended)
			shutdown(t->socket, SHUT_WR);
	}
	return 0;
}

static int move_up(struct tunnel *t, struct err *e)
{
	if (t->up.len > 0) {
		ssize_t n = write(t->socket, t->up.ptr, t->up.len);

		/* One that will hear no more may still have an answer. */
		if (n < 0 && errno != EAGAIN)
			n = (ssize_t)t->up.len;
		t->up = slice_skip(t->up, (size_t)MAX(n, 0));
	} else {
		ssize_t n = read(STDIN_FILENO, t->input.room,
				 sizeof(t->input.room));

		if (n <= 0)
			return err_set(e, ERR_FAILED, "the input ended early");
		t->input.unread = slice_of(t->input.room, (size_t)n);
	}
	return next_up(t, e);
}

static int move_down(struct tunnel *t, struct err *e)
{
	uint8_t room[RECORD_BODY_MAX];
	struct slice queued = buf_slice(&t->down);
	ssize_t n = queued.len > 0
			    ? write(STDOUT_FILENO, queued.ptr, queued.len)
			    : read(t->socket, room, sizeof(room));

	/*
	 * As from a server that has answered without reading all: that stands.
	 */
	if (n < 0 && errno == ECONNRESET)
		n = 0;
	if (n < 0)
		return errno == EAGAIN ? 0 : err_sys(e, "the connection");
	if (queued.len > 0) {
		buf_consume(&t->down, (size_t)n);
		return 0;
	}
	t->down_ended = n == 0;
	record_put(&t->down, RECORD_DATA, slice_of(room, (size_t)n));
	return 0;
}

static struct pollfd await_up(const struct tunnel *t)
{
	if (t->up.len > 0)
		return (struct pollfd){t->socket, POLLOUT};
	return (struct pollfd){t->up_ended ? -1 : STDIN_FILENO, POLLIN};
}

static struct pollfd await_down(const struct tunnel *t)
{
	if (buf_len(&t->down) > 0)
		return (struct pollfd){STDOUT_FILENO, POLLOUT};
	return (struct pollfd){t->down_ended ? -1 : t->socket, POLLIN};
}

static int carry(struct tunnel *t, struct err *e)
{
	if (fd_nonblock(t->socket, e) < 0 || fd_nonblock(STDOUT_FILENO, e) < 0)
		return -1;
	for (;;) {
		struct pollfd waits[] = {await_up(t), await_down(t)};

		if (waits[0].fd < 0 && waits[1].fd < 0)
			return 0;
		if (poll(waits, ARRAY_LEN(waits), -1) < 0 && errno != EINTR)
			return err_sys(e, "wait");
		if ((waits[0].revents != 0 && move_up(t, e) < 0) ||
		    (waits[1].revents != 0 && move_down(t, e) < 0))
			return -1;
	}
}

int serve_connect(char *const *args, struct err *e)
{
	AUTO(closep) int fd = dial_loopback((uint16_t)call_number(args[0]), e);
	struct tunnel t = {
		.socket = fd,
		.down = buf_new(RECORD_HEAD_LEN + RECORD_BODY_MAX),
	};

	if (fd < 0)
		return -1;
	call_say(RECORD_READY, S(""));
	int status = carry(&t, e);
	/* The last record is written as in every service, by blocking. */
	fcntl(STDOUT_FILENO, F_SETFL, 0);
	call_input_fini(&t.input);
	buf_fini(&t.down);
	return status;
}
