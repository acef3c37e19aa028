#include "wire/channel.h"

#include <errno.h>
#include <stdalign.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"

#define HEADER_LEN 6
#define FLAG_FD 1
#define READ_LEN (64 * KIB)
#define JOINED_MAX (4 * KIB)
#define SEND_FLAGS (MSG_DONTWAIT | MSG_NOSIGNAL)
/* A read ends at a descriptor, so only a split frame lets two meet. */
#define FDS_WAITING_MAX 2

struct unsent {
	STAILQ_ENTRY(unsent) link;
	struct buf bytes;
	int fd;
};

struct channel {
	const struct channel_ops *ops;
	void *owner;
	struct loop *loop;
	int fd;
	struct watch io;
	struct deferred redeliver, report, reap;
	bool paused, closed, clean_close;
	bool peer_gone; /* sends fail, but its last frames can be read */
	struct err why;

	struct buf in;
	int fds[FDS_WAITING_MAX];
	size_t nfds;

	STAILQ_HEAD(, unsent) out;
	size_t backlog;
};

static void update_watch(struct channel *ch)
{
	int read = ch->paused ? 0 : WATCH_READ;
	int write = ch->backlog > 0 ? WATCH_WRITE : 0;

	watch_set(&ch->io, ch->closed ? 0 : read | write);
}

static void on_report(struct deferred *d)
{
	struct channel *ch = CONTAINER_OF(d, struct channel, report);

	ch->ops->on_close(ch->owner, ch->clean_close ? NULL : &ch->why);
}

/* Closes for the reason in ch->why, and tells the owner from the loop. */
static void fail(struct channel *ch)
{
	if (ch->closed)
		return;
	ch->closed = true;
	update_watch(ch);
	loop_defer(ch->loop, &ch->report, on_report);
}

static void drop_first_unsent(struct channel *ch)
{
	struct unsent *u = STAILQ_FIRST(&ch->out);

	STAILQ_REMOVE_HEAD(&ch->out, link);
	ch->backlog -= buf_len(&u->bytes);
	buf_fini(&u->bytes);
	closep(&u->fd);
	free(u);
}

static ssize_t send_with_fd(int sock, struct slice head, struct slice body,
			    int fd)
{
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct iovec iov[] = {{(void *)head.ptr, head.len},
			      {(void *)body.ptr, body.len}};
	struct msghdr msg = {.msg_iov = iov,
			     .msg_iovlen = ARRAY_LEN(iov),
			     .msg_control = control,
			     .msg_controllen = sizeof(control)};
	struct cmsghdr *c = CMSG_FIRSTHDR(&msg);

	c->cmsg_level = SOL_SOCKET;
	c->cmsg_type = SCM_RIGHTS;
	c->cmsg_len = CMSG_LEN(sizeof(int));
	memcpy(CMSG_DATA(c), &fd, sizeof(int));
	return sendmsg(sock, &msg, SEND_FLAGS);
}

/* A guest's stream may be a port of its machine, which is no socket. */
static ssize_t send_some(int fd, struct slice s)
{
	ssize_t n = send(fd, s.ptr, s.len, SEND_FLAGS);

	return n < 0 && errno == ENOTSOCK ? write(fd, s.ptr, s.len) : n;
}

/* A jailed process has no sendmsg(). A short frame still takes one call. */
static ssize_t send_plain(int sock, struct slice head, struct slice body)
{
	uint8_t room[JOINED_MAX];
	struct buf joined = buf_over(room, sizeof(room));

	if (body.len == 0)
		return send_some(sock, head);
	struct slice start = slice_head(body, sizeof(room) - head.len);
	struct slice rest = slice_skip(body, start.len);

	buf_put(&joined, head);
	buf_put(&joined, start);
	REQUIRE(!joined.bad);
	ssize_t n = send_some(sock, buf_slice(&joined));
	explicit_bzero(room, buf_len(&joined));
	if (rest.len == 0 || n != (ssize_t)buf_len(&joined))
		return n;
	/* If this fails, so will the attempt to send what is queued. */
	ssize_t more = send_some(sock, rest);
	return n + MAX(more, 0);
}

/* Returns how many bytes are dealt with. Closes *fd once it has gone. */
static size_t transmit(struct channel *ch, struct slice head, struct slice body,
		       int *fd)
{
	ssize_t n = *fd >= 0 ? send_with_fd(ch->fd, head, body, *fd)
			     : send_plain(ch->fd, head, body);

	if (n < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (n < 0 && (errno == EPIPE || errno == ECONNRESET)) {
		ch->peer_gone = true;
	} else if (n < 0 && !ch->closed) {
		err_fill_sys(&ch->why, "send a frame");
		fail(ch);
	}
	close_shared(fd);
	return n < 0 ? head.len + body.len : (size_t)n;
}

static void enqueue(struct channel *ch, struct slice head, struct slice body,
		    int fd)
{
	struct unsent *u = NEW(struct unsent);

	u->fd = fd;
	u->bytes = buf_new(head.len + body.len);
	u->bytes.wipe = ch->ops->wipe;
	buf_put(&u->bytes, head);
	buf_put(&u->bytes, body);
	STAILQ_INSERT_TAIL(&ch->out, u, link);
	ch->backlog += buf_len(&u->bytes);
	if (ch->backlog > ch->ops->max_queue) {
		err_fill(&ch->why, ERR_LIMIT, "the peer has stopped reading");
		fail(ch);
	}
	update_watch(ch);
}

void channel_send_fd(struct channel *ch, uint8_t type, struct slice body,
		     int fd)
{
	uint8_t room[HEADER_LEN];
	struct buf head = buf_over(room, sizeof(room));
	size_t sent = 0;

	if (ch->closed || ch->peer_gone) {
		closep(&fd);
		return;
	}
	REQUIRE(body.len <= UINT32_MAX);
	buf_be32(&head, (uint32_t)body.len);
	buf_u8(&head, type);
	buf_u8(&head, fd >= 0 ? FLAG_FD : 0);
	if (ch->backlog == 0)
		sent = transmit(ch, buf_slice(&head), body, &fd);
	if (sent < HEADER_LEN + body.len)
		enqueue(ch, slice_skip(buf_slice(&head), sent),
			slice_skip(body, sent - MIN(sent, HEADER_LEN)), fd);
}

void channel_send(struct channel *ch, uint8_t type, struct slice body)
{
	channel_send_fd(ch, type, body, -1);
}

static void flush(struct channel *ch)
{
	while (!ch->closed && ch->backlog > 0) {
		struct unsent *u = STAILQ_FIRST(&ch->out);
		size_t n = transmit(ch, buf_slice(&u->bytes), S(""), &u->fd);

		buf_consume(&u->bytes, n);
		ch->backlog -= n;
		if (buf_len(&u->bytes) > 0)
			return;
		drop_first_unsent(ch);
	}
	update_watch(ch);
	if (!ch->closed && ch->ops->on_drain != NULL)
		ch->ops->on_drain(ch->owner);
}

static const struct frame_rule *find_rule(const struct channel_ops *ops,
					  uint8_t type)
{
	for (size_t i = 0; i < ops->nrules; i++)
		if (ops->rules[i].type == type)
			return &ops->rules[i];
	return NULL;
}

static int next_fd(struct channel *ch)
{
	int fd = ch->fds[0];

	memmove(ch->fds, ch->fds + 1, --ch->nfds * sizeof(ch->fds[0]));
	return fd;
}

/* Returns 1 after delivering a frame, and 0 if none is whole yet. */
static int deliver_one(struct channel *ch, struct err *e)
{
	struct reader r = rd_new(buf_slice(&ch->in));
	uint32_t len = rd_be32(&r);
	uint8_t type = rd_u8(&r), flags = rd_u8(&r);

	if (r.bad)
		return 0;
	const struct frame_rule *rule = find_rule(ch->ops, type);
	if (rule == NULL || flags != (rule->carries_fd ? FLAG_FD : 0))
		return err_set(e, ERR_INVALID, "unexpected frame %u", type);
	if (len > ch->ops->max_body)
		return err_set(e, ERR_LIMIT, "frame %u is too long", type);
	if (rule->carries_fd && ch->nfds == 0)
		return err_set(e, ERR_INVALID, "frame %u lacks its descriptor",
			       type);

	struct frame f = {type, rd_new(rd_take(&r, len)), -1};
	if (r.bad)
		return 0;
	if (rule->carries_fd)
		f.fd = next_fd(ch);
	int result = rule->on_frame(ch->owner, &f, e);
	closep(&f.fd);
	buf_consume(&ch->in, HEADER_LEN + len);
	return result < 0 ? -1 : 1;
}

static void deliver(struct channel *ch)
{
	struct err e;
	int result = 1;

	while (result > 0 && !ch->closed && !ch->paused)
		result = deliver_one(ch, &e);
	if (result < 0) {
		ch->why = e;
		fail(ch);
	}
	if (buf_len(&ch->in) == 0)
		buf_fini(&ch->in);
}

static bool accepts_fds(const struct channel_ops *ops)
{
	for (size_t i = 0; i < ops->nrules; i++)
		if (ops->rules[i].carries_fd)
			return true;
	return false;
}

/* A port yields a page at a time. */
static ssize_t read_port(int fd, uint8_t *room, size_t size)
{
	size_t len = 0;
	ssize_t n = 0;

	while (len < size && (n = read(fd, room + len, size - len)) > 0)
		len += (size_t)n;
	return len > 0 ? (ssize_t)len : n;
}

static int receive(struct channel *ch, struct err *e)
{
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
	struct iovec iov = {buf_reserve(&ch->in, READ_LEN), READ_LEN};
	struct msghdr msg = {.msg_iov = &iov, .msg_iovlen = 1};

	REQUIRE(iov.iov_base != NULL);
	/* The kernel discards descriptors that we leave no room for. */
	if (accepts_fds(ch->ops) && ch->nfds < FDS_WAITING_MAX) {
		msg.msg_control = control;
		msg.msg_controllen = CMSG_LEN(sizeof(int));
	}
	ssize_t n = recvmsg(ch->fd, &msg, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (n < 0 && errno == ENOTSOCK)
		n = read_port(ch->fd, iov.iov_base, iov.iov_len);
	if (n < 0 && (errno == EAGAIN || errno == EINTR))
		return 0;
	if (n < 0 && errno != ECONNRESET)
		return err_sys(e, "receive a frame");
	if (n <= 0) {
		ch->clean_close = buf_len(&ch->in) == 0;
		return err_set(e, ERR_UNAVAILABLE,
			       "the peer left in mid-frame");
	}
	buf_commit(&ch->in, (size_t)n);

	struct cmsghdr *c = CMSG_FIRSTHDR(&msg);
	if (c != NULL && c->cmsg_type == SCM_RIGHTS &&
	    c->cmsg_len == CMSG_LEN(sizeof(int)))
		memcpy(&ch->fds[ch->nfds++], CMSG_DATA(c), sizeof(int));
	if (msg.msg_flags & MSG_CTRUNC)
		return err_set(e, ERR_INVALID, "unexpected descriptors");
	return 0;
}

static void on_ready(struct watch *w, int events)
{
	struct channel *ch = CONTAINER_OF(w, struct channel, io);

	if (events & WATCH_WRITE)
		flush(ch);
	if (!(events & WATCH_READ))
		return;
	deliver(ch); /* what a pause left behind */
	if (ch->closed || ch->paused)
		return;
	if (receive(ch, &ch->why) < 0)
		fail(ch);
	deliver(ch);
}

struct channel *channel_new(struct loop *loop, int fd,
			    const struct channel_ops *ops, void *owner)
{
	struct channel *ch = NEW(struct channel);

	ch->ops = ops;
	ch->owner = owner;
	ch->loop = loop;
	ch->fd = fd;
	ch->in = buf_new(HEADER_LEN + ops->max_body + READ_LEN);
	ch->in.wipe = ops->wipe;
	STAILQ_INIT(&ch->out);
	watch_init(&ch->io, loop, fd, on_ready);
	update_watch(ch);
	return ch;
}

static void on_reap(struct deferred *d)
{
	struct channel *ch = CONTAINER_OF(d, struct channel, reap);

	buf_fini(&ch->in);
	free(ch);
}

void channel_free(struct channel *ch)
{
	if (ch == NULL)
		return;
	ch->closed = true;
	watch_stop(&ch->io);
	deferred_cancel(&ch->redeliver);
	deferred_cancel(&ch->report);
	closep(&ch->fd);
	while (ch->nfds > 0)
		closep(&ch->fds[--ch->nfds]);
	while (!STAILQ_EMPTY(&ch->out))
		drop_first_unsent(ch);
	loop_defer(ch->loop, &ch->reap, on_reap);
}

size_t channel_backlog(const struct channel *ch)
{
	return ch->backlog;
}

static void on_redeliver(struct deferred *d)
{
	deliver(CONTAINER_OF(d, struct channel, redeliver));
}

void channel_pause(struct channel *ch, bool paused)
{
	if (ch->paused && !paused && !ch->closed)
		loop_defer(ch->loop, &ch->redeliver, on_redeliver);
	ch->paused = paused;
	update_watch(ch);
}

int frame_done(const struct frame *f, struct err *e)
{
	if (!rd_done(&f->body))
		return err_set(e, ERR_INVALID, "malformed frame %u", f->type);
	return 0;
}
