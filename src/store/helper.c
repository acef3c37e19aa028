#include "store/helper.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/fd.h"

#define HEAD_LEN 6
#define LEAVING_MS 1000

int helper_start(struct helper *h, const char *job, const char *home,
		 const char *argument, unsigned wait_s, struct err *e)
{
	const char *const argv[] = {STORAGE_PROGRAM, job, home, argument, NULL};
	const struct timeval wait = {.tv_sec = wait_s};
	int ends[2];

	*h = HELPER_NONE;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return err_sys(e, "make a channel to " STORAGE_PROGRAM);

	AUTO(closep) int ours = ends[0];
	AUTO(closep) int theirs = ends[1];
	const int fds[] = {SPAWN_NULL, SPAWN_NULL,
			   STDERR_FILENO, [STORAGE_FD] = theirs};

	if (setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &wait, sizeof(wait)) <
		    0 ||
	    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &wait, sizeof(wait)) < 0)
		return err_sys(e, "set up a channel to " STORAGE_PROGRAM);
	if (spawn(argv, fds, ARRAY_LEN(fds), &h->child, e) < 0)
		return -1;
	h->fd = TAKE_FD(ours);
	return 0;
}

void helper_stop(struct helper *h)
{
	struct pollfd exited = {h->child.pidfd, POLLIN};

	if (h->fd >= 0) {
		closep(&h->fd);
		poll(&exited, 1, LEAVING_MS);
	}
	child_kill(&h->child);
	child_reap(&h->child);
}

static int send_all(int fd, struct slice s, struct err *e)
{
	while (s.len > 0) {
		ssize_t n = send(fd, s.ptr, s.len, MSG_NOSIGNAL);

		if (n < 0 && errno != EINTR)
			return err_sys(e, "send");
		s = slice_skip(s, (size_t)MAX(n, 0));
	}
	return 0;
}

int helper_send(int fd, uint8_t type, struct slice fields, struct slice rest,
		struct err *e)
{
	AUTO(buf_fini) struct buf head = buf_new(STORAGE_FRAME_MAX);

	buf_be32(&head, (uint32_t)(fields.len + rest.len));
	buf_u8(&head, type);
	buf_u8(&head, 0);
	buf_put(&head, fields);
	if (head.bad || fields.len + rest.len > STORAGE_FRAME_MAX)
		return err_set(e, ERR_LIMIT, "a frame is too long");
	return send_all(fd, buf_slice(&head), e) < 0 ? -1
						     : send_all(fd, rest, e);
}

static int receive_all(int fd, size_t len, struct buf *out, struct err *e)
{
	buf_clear(out);
	while (buf_len(out) < len) {
		uint8_t *room = buf_reserve(out, len - buf_len(out));

		if (room == NULL)
			return err_set(e, ERR_LIMIT, "a frame is too long");

		ssize_t n = recv(fd, room, len - buf_len(out), 0);
		if (n == 0)
			return err_set(e, ERR_NOT_FOUND, "it has ended");
		if (n < 0 && errno != EINTR)
			return err_sys(e, "receive");
		buf_commit(out, (size_t)MAX(n, 0));
	}
	return 0;
}

int helper_receive(int fd, struct buf *body, struct err *e)
{
	if (receive_all(fd, HEAD_LEN, body, e) < 0)
		return -1;

	struct reader head = rd_new(buf_slice(body));
	uint32_t len = rd_be32(&head);
	uint8_t type = rd_u8(&head);

	return receive_all(fd, len, body, e) < 0 ? -1 : type;
}

static int read_failure(struct slice body, struct err *e)
{
	struct reader r = rd_new(body);
	uint8_t code = rd_u8(&r);
	uint16_t sys = rd_be16(&r);
	struct slice text = rd_str16(&r);

	err_fill(e, code <= ERR_UNAVAILABLE ? code : ERR_FAILED, "%.*s",
		 SLICE_FMT(text));
	e->sys = sys;
	return -1;
}

int helper_call(struct helper *h, enum storage_request type,
		struct slice fields, struct slice rest, struct buf *answer,
		struct err *e)
{
	struct err why = {.text = "it has ended"};
	int got = -1;

	if (h->fd >= 0 &&
	    helper_send(h->fd, (uint8_t)type, fields, rest, &why) == 0)
		got = helper_receive(h->fd, answer, &why);
	if (got >= 0)
		return got == STORAGE_DONE ? 0
					   : read_failure(buf_slice(answer), e);
	/* Its next answer would be taken for that of another call. */
	child_kill(&h->child);
	closep(&h->fd);
	return err_set(e, ERR_FAILED, STORAGE_PROGRAM ": %s", why.text);
}
