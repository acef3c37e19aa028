/*
 * A hostile peer on a channel. The input is a series of writes, each a byte of
 * flags and a string with an 8-bit length. A frame's type picks what its
 * handler does.
 */
#include "wire/channel.h"

#include <fcntl.h>
#include <stdalign.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "fuzz/fuzz.h"

#define BODY_MAX 300
#define WRITES_MAX 64
#define FDS_MAX 3
#define TURNS_MAX 10000

enum {
	WRITE_FDS = 3, /* a mask: how many descriptors go along */
	WRITE_THEN_POLL = 4,
	WRITE_THEN_RESUME = 8,
};

struct owner {
	struct channel *ch;
	bool paused, ended;
};

static int on_frame(void *owner, struct frame *f, struct err *e)
{
	struct owner *o = owner;

	REQUIRE(!o->ended && !o->paused && f->body.rest.len <= BODY_MAX);
	REQUIRE((f->fd >= 0) == (f->type == 'F' || f->type == 'R'));
	if (f->type == 'R') /* returns the frame, to a peer that never reads */
		channel_send_fd(o->ch, f->type, f->body.rest, TAKE_FD(f->fd));
	o->paused = f->type == 'P';
	if (o->paused)
		channel_pause(o->ch, true);
	o->ended = f->type == 'Q';
	if (o->ended)
		channel_free(TAKE(o->ch));
	(void)rd_str8(&f->body);
	return frame_done(f, e);
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct owner *o = owner;

	REQUIRE(!o->ended);
	o->ended = true;
}

static void resume(struct owner *o)
{
	o->paused = false;
	if (o->ch != NULL)
		channel_pause(o->ch, false);
}

/* False once the channel is gone or full. */
static bool send_with_fds(int fd, struct slice s, size_t nfds)
{
	int fds[FDS_MAX] = {STDERR_FILENO, STDERR_FILENO, STDERR_FILENO};
	alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fds))] = {0};
	struct iovec iov = {(void *)s.ptr, s.len};
	struct msghdr msg = {.msg_iov = &iov, .msg_iovlen = 1};
	struct cmsghdr *c = (struct cmsghdr *)control;

	if (nfds > 0) {
		*c = (struct cmsghdr){CMSG_LEN(nfds * sizeof(int)), SOL_SOCKET,
				      SCM_RIGHTS};
		memcpy(CMSG_DATA(c), fds, sizeof(fds));
		msg.msg_control = control;
		msg.msg_controllen = c->cmsg_len;
	}
	return sendmsg(fd, &msg, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

static void converse(struct loop *loop, struct reader input)
{
	static const struct frame_rule rules[] = {
		{'D', false, on_frame}, {'F', true, on_frame},
		{'R', true, on_frame},	{'P', false, on_frame},
		{'Q', false, on_frame},
	};
	static const struct channel_ops ops = {
		.rules = rules,
		.nrules = ARRAY_LEN(rules),
		.max_body = BODY_MAX,
		.max_queue = KIB,
		.wipe = true,
		.on_close = on_close,
	};
	struct owner o = {0};
	int pair[2];

	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) == 0);
	o.ch = channel_new(loop, pair[0], &ops, &o);
	for (int i = 0; i < WRITES_MAX && rd_more(&input); i++) {
		uint8_t flags = rd_u8(&input);

		if (!send_with_fds(pair[1], rd_str8(&input), flags & WRITE_FDS))
			break;
		if (flags & WRITE_THEN_POLL)
			loop_poll(loop);
		if (flags & WRITE_THEN_RESUME)
			resume(&o);
	}
	closep(&pair[1]);
	for (int i = 0; !o.ended; i++) {
		REQUIRE(i < TURNS_MAX);
		resume(&o);
		loop_poll(loop);
	}
	channel_free(o.ch);
	loop_poll(loop);
}

static int count_open_fds(void)
{
	int count = 0;

	for (int fd = 0; fd < 32; fd++)
		count += fcntl(fd, F_GETFD) >= 0;
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int before = count_open_fds();
	struct loop *loop = loop_new();

	converse(loop, rd_new(slice_of(data, size)));
	loop_free(loop);
	REQUIRE(count_open_fds() == before);
	return 0;
}
