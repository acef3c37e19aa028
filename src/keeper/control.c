#include "keeper/peer.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"

#define ACCEPT_PAUSE_MS 100 /* when out of descriptors, or full */
#define REQUEST_KEPT_MAX (1 + CONTROL_REQUEST_MAX)

static const char lifeline_gone[] = "whoever started it has gone";

static void peer_free(struct peer *p)
{
	job_detach(&p->reader);
	TAILQ_REMOVE(&p->control->peers, p, entry);
	p->control->npeers--;
	channel_free(p->channel);
	timer_stop(&p->patience);
	buf_fini(&p->request);
	free(p);
}

void peer_send(struct peer *p, enum control_answer type, const struct buf *body)
{
	REQUIRE(!body->bad);
	channel_send(p->channel, (uint8_t)type, buf_slice(body));
}

void peer_finish(struct peer *p, const struct err *e)
{
	uint8_t room[PEER_RECORD_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	if (e != NULL)
		resident_put_error(&body, e);
	peer_send(p, e != NULL ? CONTROL_FAILED : CONTROL_DONE, &body);
	p->role = ROLE_ANSWERED;
	timer_stop(&p->patience);
	if (channel_backlog(p->channel) == 0)
		peer_free(p);
}

struct peer *peer_first(struct control *c, enum role role)
{
	struct peer *p;

	TAILQ_FOREACH(p, &c->peers, entry)
		if (p->role == role)
			return p;
	return NULL;
}

/* Its answer is to the repetition, once the sandbox runs. */
static int peer_bind(struct peer *p, struct frame *f, struct err *e)
{
	const struct control *c = p->control;

	if (c->ops->on_bind(c->owner, rd_rest(&f->body), e) < 0)
		return -1;
	return c->unbound ? EARLY : DONE;
}

static const struct request {
	peer_request *handle;
	enum role role; /* in which it is allowed */
	bool for_any_keeper, while_unbound, changes_sessions;
} requests[] = {
	[CONTROL_SET_POLICY] = {peer_set_policy, ROLE_NEW,
				.for_any_keeper = true},
	[CONTROL_ALLOW] = {peer_set_policy, ROLE_NEW, .for_any_keeper = true},
	[CONTROL_WATCH] = {peer_watch, ROLE_NEW, .while_unbound = true},
	[CONTROL_RESERVE] = {peer_reserve, ROLE_NEW, .changes_sessions = true},
	[CONTROL_DROP] = {peer_drop, ROLE_NEW, .changes_sessions = true},
	[CONTROL_KILL] = {peer_kill, ROLE_NEW, .changes_sessions = true},
	[CONTROL_LIST] = {peer_list, ROLE_NEW},
	[CONTROL_GET_STATS] = {peer_get_stats, ROLE_NEW},
	[CONTROL_ATTACH] = {peer_attach, ROLE_NEW, .changes_sessions = true},
	[CONTROL_PIPE] = {peer_pipe, ROLE_NEW, .changes_sessions = true},
	[CONTROL_FREEZE] = {peer_freeze, ROLE_NEW},
	[CONTROL_SAVE] = {peer_save, ROLE_NEW},
	[CONTROL_BIND] = {peer_bind, ROLE_NEW, .while_unbound = true},
	[CONTROL_STOP] = {peer_stop, ROLE_WATCHER, .for_any_keeper = true,
			  .while_unbound = true},
	[CONTROL_INPUT] = {peer_input, ROLE_STREAM},
	[CONTROL_INPUT_END] = {peer_input_end, ROLE_STREAM},
	[CONTROL_RESIZE] = {peer_resize, ROLE_STREAM},
	[CONTROL_SIGNAL] = {peer_signal, ROLE_STREAM},
	[CONTROL_LEAVE] = {peer_leave, ROLE_STREAM},
};

static int serve(struct peer *p, struct frame *f, struct err *e)
{
	const struct request *request = &requests[f->type];

	if (p->role == ROLE_NEW) {
		uint32_t version = rd_be32(&f->body);

		timer_stop(&p->patience);
		if (f->type != CONTROL_WATCH &&
		    (version == 0 || version > CONTROL_VERSION))
			return err_set(
				e, ERR_INVALID,
				"it was started by another version of airlock, " AIRLOCK_VERSION);
	}
	if (p->control->unbound)
		return request->while_unbound ? request->handle(p, f, e)
					      : EARLY;
	if (!request->for_any_keeper && p->control->jobs == NULL)
		return err_set(e, ERR_INVALID,
			       "it was started by `airlock run`");
	if (request->changes_sessions && p->control->sessions_fixed)
		return err_set(e, ERR_UNAVAILABLE,
			       "the sandbox is being suspended");
	return request->handle(p, f, e);
}

static void put_aside(struct peer *p, uint8_t type, struct slice body)
{
	p->role = ROLE_EARLY;
	buf_u8(&p->request, type);
	buf_put(&p->request, body);
	channel_pause(p->channel, true);
	timer_start(&p->patience, PEER_PATIENCE_MS);
}

static int on_frame(void *owner, struct frame *f, struct err *e)
{
	struct peer *p = owner;
	struct slice body = f->body.rest;
	struct err why;

	if (p->role == ROLE_ANSWERED)
		return 0;
	if (p->role != requests[f->type].role)
		return err_set(e, ERR_INVALID, "frame %u is out of turn",
			       f->type);
	int outcome = serve(p, f, &why);
	if (outcome == EARLY)
		put_aside(p, f->type, body);
	if (outcome == LATER || outcome == EARLY)
		return 0;
	job_detach(&p->reader);
	peer_finish(p, outcome == DONE ? NULL : &why);
	return 0;
}

static void on_replay(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, replay);
	struct err ignored; /* it is in turn */

	for (struct peer *p; (p = peer_first(c, ROLE_EARLY)) != NULL;) {
		AUTO(buf_fini)
		struct buf request =
			TAKE_LEAVING(p->request, buf_new(REQUEST_KEPT_MAX));
		struct frame f = {.body = rd_new(buf_slice(&request)),
				  .fd = -1};

		f.type = rd_u8(&f.body);
		p->role = ROLE_NEW;
		channel_pause(p->channel, false);
		on_frame(p, &f, &ignored);
	}
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct peer *p = owner;
	struct control *c = p->control;
	bool was_watching = p->role == ROLE_WATCHER;

	if (p->is_lifeline)
		control_stop_soon(c, lifeline_gone);
	peer_free(p);
	if (was_watching && c->jobs != NULL &&
	    peer_first(c, ROLE_WATCHER) == NULL)
		jobs_set_watched(c->jobs, false);
}

static void on_drain(void *owner)
{
	struct peer *p = owner;

	if (p->role == ROLE_ANSWERED)
		peer_free(p);
	else if (p->role == ROLE_STREAM)
		job_resume(p->reader.job);
	else if (p->role == ROLE_LISTING)
		peer_continue_listing(p);
}

static void on_patience_over(struct timer *t)
{
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "nothing came in %d seconds",
		 PEER_PATIENCE_MS / 1000);
	peer_finish(CONTAINER_OF(t, struct peer, patience), &e);
}

static const struct frame_rule rules[] = {
	{CONTROL_SET_POLICY, .on_frame = on_frame},
	{CONTROL_ALLOW, .on_frame = on_frame},
	{CONTROL_WATCH, .on_frame = on_frame},
	{CONTROL_RESERVE, .on_frame = on_frame},
	{CONTROL_DROP, .on_frame = on_frame},
	{CONTROL_KILL, .on_frame = on_frame},
	{CONTROL_LIST, .on_frame = on_frame},
	{CONTROL_GET_STATS, .on_frame = on_frame},
	{CONTROL_ATTACH, .on_frame = on_frame},
	{CONTROL_PIPE, .on_frame = on_frame},
	{CONTROL_FREEZE, .on_frame = on_frame},
	{CONTROL_SAVE, .on_frame = on_frame},
	{CONTROL_BIND, .on_frame = on_frame},
	{CONTROL_STOP, .on_frame = on_frame},
	{CONTROL_INPUT, .on_frame = on_frame},
	{CONTROL_INPUT_END, .on_frame = on_frame},
	{CONTROL_RESIZE, .on_frame = on_frame},
	{CONTROL_SIGNAL, .on_frame = on_frame},
	{CONTROL_LEAVE, .on_frame = on_frame},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = CONTROL_REQUEST_MAX,
	.max_queue = 2 * CONTROL_ANSWER_MAX,
	.on_close = on_close,
	.on_drain = on_drain,
};

/* Takes fd. */
static struct peer *peer_new(struct control *c, int fd, enum role role)
{
	struct peer *p = NEW(struct peer);

	p->control = c;
	p->serial = ++c->last_serial;
	p->role = role;
	p->channel = channel_new(c->loop, fd, &channel_ops, p);
	p->request = buf_new(REQUEST_KEPT_MAX);
	timer_init(&p->patience, c->loop, on_patience_over);
	TAILQ_INSERT_TAIL(&c->peers, p, entry);
	c->npeers++;
	return p;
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
	struct control *c = CONTAINER_OF(w, struct control, incoming);
	AUTO(closep) int fd = -1;

	if (c->npeers < CONTROL_PEERS_MAX) {
		fd = accept4(c->listener, NULL, NULL, SOCK_CLOEXEC);
		if (fd < 0 ? errno == EAGAIN : !is_our_user(fd))
			return;
	}
	if (fd >= 0) {
		timer_start(&peer_new(c, TAKE_FD(fd), ROLE_NEW)->patience,
			    PEER_PATIENCE_MS);
		return;
	}
	watch_stop(&c->incoming);
	timer_start(&c->accept_pause, ACCEPT_PAUSE_MS);
}

static void on_accept_pause_over(struct timer *t)
{
	watch_set(&CONTAINER_OF(t, struct control, accept_pause)->incoming,
		  WATCH_READ);
}

struct control *control_new(struct loop *loop, int listener,
			    const struct control_ops *ops, void *owner)
{
	struct control *c = NEW(struct control);

	c->loop = loop;
	c->ops = ops;
	c->owner = owner;
	c->listener = listener;
	c->status = buf_new(PEER_RECORD_SIZE);
	TAILQ_INIT(&c->peers);
	watch_init(&c->incoming, loop, listener, on_incoming);
	timer_init(&c->accept_pause, loop, on_accept_pause_over);
	return c;
}

void control_adopt(struct control *c, int fd, bool lifeline)
{
	peer_new(c, fd, ROLE_WATCHER)->is_lifeline = lifeline;
}

void control_cut_lifeline(struct control *c)
{
	struct peer *p;

	TAILQ_FOREACH(p, &c->peers, entry)
		p->is_lifeline = false;
	if (c->stop_cause == lifeline_gone)
		deferred_cancel(&c->stop);
}

void control_await_binding(struct control *c)
{
	c->unbound = true;
	watch_set(&c->incoming, WATCH_READ);
}

void control_serve(struct control *c, struct jobs *jobs)
{
	c->jobs = jobs;
	if (TAKE_LEAVING(c->unbound, false))
		loop_defer(c->loop, &c->replay, on_replay);
	watch_set(&c->incoming, WATCH_READ);
}

/* Frees every peer whose role is not among those spared. */
static void hang_up(struct control *c, unsigned spared)
{
	watch_stop(&c->incoming);
	timer_stop(&c->accept_pause);
	deferred_cancel(&c->next_policy);
	deferred_cancel(&c->next_save);
	deferred_cancel(&c->replay);
	deferred_cancel(&c->stop);
	closep(&c->listener);
	for (struct peer *p = TAILQ_FIRST(&c->peers), *next; p != NULL;
	     p = next) {
		next = TAILQ_NEXT(p, entry);
		if (!(p->role & spared))
			peer_free(p);
	}
	c->setting_policy = c->saving = NULL;
	c->jobs = NULL;
}

void control_close(struct control *c)
{
	if (c != NULL)
		hang_up(c, ROLE_WATCHER);
}

void control_free(struct control *c)
{
	if (c == NULL)
		return;
	hang_up(c, 0);
	buf_fini(&c->status);
	free(c);
}
