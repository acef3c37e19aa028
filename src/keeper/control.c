#include "keeper/control.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "wire/channel.h"
#include "wire/control.h"

#define REQUEST_MS 5000
#define ACCEPT_PAUSE_MS 100 /* when out of descriptors */

struct control {
	struct loop *loop;
	control_handler *on_set_policy;
	void *owner;
	int listener;
	struct watch incoming;
	struct channel *peer;
	struct timer patience;
};

static void serve_next(struct control *c)
{
	channel_free(TAKE(c->peer));
	timer_stop(&c->patience);
	watch_set(&c->incoming, WATCH_READ);
}

void control_answer(struct control *c, const struct err *e)
{
	/* So short that it never has to be queued. */
	channel_send(c->peer, e != NULL ? CONTROL_FAILED : CONTROL_DONE,
		     slice_str(e != NULL ? e->text : NULL));
	serve_next(c);
}

static int on_set_policy(void *owner, struct frame *f, UNUSED struct err *e)
{
	struct control *c = owner;
	uint32_t version = rd_be32(&f->body);
	struct err why;

	/* A request that has arrived is seen through, even if its peer goes. */
	channel_pause(c->peer, true);
	timer_stop(&c->patience);
	if (version != CONTROL_VERSION) {
		err_fill(
			&why, ERR_INVALID,
			"it was started by another version of airlock, " AIRLOCK_VERSION);
		control_answer(c, &why);
	} else if (c->on_set_policy(c->owner, rd_rest(&f->body), &why) < 0) {
		control_answer(c, &why);
	}
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	serve_next(owner);
}

static void on_patience_over(struct timer *t)
{
	serve_next(CONTAINER_OF(t, struct control, patience));
}

static bool is_our_user(int fd)
{
	struct ucred peer;
	socklen_t len = sizeof(peer);

	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &len) == 0 &&
	       peer.uid == geteuid();
}

static void on_incoming(struct watch *w, UNUSED int events)
{
	static const struct frame_rule requests[] = {
		{CONTROL_SET_POLICY, false, on_set_policy},
	};
	static const struct channel_ops ops = {
		.rules = requests,
		.nrules = ARRAY_LEN(requests),
		.max_body = CONTROL_REQUEST_MAX,
		.max_queue = CONTROL_ANSWER_MAX,
		.on_close = on_close,
	};
	struct control *c = CONTAINER_OF(w, struct control, incoming);
	AUTO(closep) int fd = accept4(c->listener, NULL, NULL, SOCK_CLOEXEC);

	if (fd < 0 ? errno == EAGAIN : !is_our_user(fd))
		return;
	watch_stop(&c->incoming);
	timer_start(&c->patience, fd < 0 ? ACCEPT_PAUSE_MS : REQUEST_MS);
	if (fd >= 0)
		c->peer = channel_new(c->loop, TAKE_FD(fd), &ops, c);
}

struct control *control_new(struct loop *loop, int listener,
			    control_handler *on_request, void *owner)
{
	struct control *c = NEW(struct control);

	c->loop = loop;
	c->on_set_policy = on_request;
	c->owner = owner;
	c->listener = listener;
	watch_init(&c->incoming, loop, listener, on_incoming);
	timer_init(&c->patience, loop, on_patience_over);
	serve_next(c);
	return c;
}

void control_free(struct control *c)
{
	if (c == NULL)
		return;
	channel_free(c->peer);
	timer_stop(&c->patience);
	watch_stop(&c->incoming);
	closep(&c->listener);
	free(c);
}
