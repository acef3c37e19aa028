#include "keeper/control.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "wire/control.h"

#define PATIENCE_MS 30000   /* for a request, or the guest's figures */
#define ACCEPT_PAUSE_MS 100 /* when out of descriptors, or full */
#define RECORD_SIZE (4 * KIB)

/* Bits, to make sets of. */
enum role {
	ROLE_NEW = 1,
	ROLE_WATCHER = 2,
	ROLE_POLICY = 4, /* waits for its turn, or its answer */
	ROLE_STATS = 8,
	ROLE_STREAM = 16,
	ROLE_LISTING = 32,
	ROLE_FREEZE = 64,
	ROLE_SAVE = 128,     /* as for a policy */
	ROLE_ANSWERED = 256, /* stays until that has been sent */
};

struct listing {
	char after[RESIDENT_SESSION_ID_MAX + 1];
	bool only_running, brief;
};

struct peer {
	TAILQ_ENTRY(peer) entry;
	struct control *control;
	struct channel *channel;
	uint64_t serial; /* rises as connections are accepted */
	enum role role;
	struct timer patience;
	bool is_lifeline;
	struct buf policy;
	struct control_save save;
	struct listing listing;
	struct job_reader reader;
};

struct control {
	struct loop *loop;
	const struct control_ops *ops;
	void *owner;
	struct jobs *jobs;
	int listener; /* -1 once closed */
	struct watch incoming;
	struct timer accept_pause;
	TAILQ_HEAD(, peer) peers;
	size_t npeers;
	uint64_t last_serial;
	struct peer *setting_policy, *saving;
	struct deferred next_policy, next_save, stop;
	bool sessions_fixed;
	const char *stop_cause;
	struct buf status;
};

static void peer_free(struct peer *p)
{
	job_detach(&p->reader);
	TAILQ_REMOVE(&p->control->peers, p, entry);
	p->control->npeers--;
	channel_free(p->channel);
	timer_stop(&p->patience);
	buf_fini(&p->policy);
	free(p);
}

static void peer_send(struct peer *p, enum control_answer type,
		      const struct buf *body)
{
	REQUIRE(!body->bad);
	channel_send(p->channel, (uint8_t)type, buf_slice(body));
}

/* Sends the last frame, and may free p. e is NULL on success. */
static void peer_finish(struct peer *p, const struct err *e)
{
	uint8_t room[RECORD_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	if (e != NULL)
		resident_put_error(&body, e);
	peer_send(p, e != NULL ? CONTROL_FAILED : CONTROL_DONE, &body);
	p->role = ROLE_ANSWERED;
	timer_stop(&p->patience);
	if (channel_backlog(p->channel) == 0)
		peer_free(p);
}

static struct peer *first_peer(struct control *c, enum role role)
{
	struct peer *p;

	TAILQ_FOREACH(p, &c->peers, entry)
		if (p->role == role)
			return p;
	return NULL;
}

/*
 * A request's handler returns -1 to refuse it, DONE if it has been carried out,
 * or LATER if the peer has a new role.
 */
enum {
	DONE,
	LATER
};

/* Policies */

static void on_next_policy(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, next_policy);
	struct err e;

	if (c->setting_policy != NULL)
		return;
	c->setting_policy = first_peer(c, ROLE_POLICY);
	if (c->setting_policy != NULL &&
	    c->ops->on_set_policy(
		    c->owner, buf_slice(&c->setting_policy->policy), &e) < 0)
		control_answer(c, &e);
}

void control_answer(struct control *c, const struct err *e)
{
	peer_finish(TAKE(c->setting_policy), e);
	loop_defer(c->loop, &c->next_policy, on_next_policy);
}

/* A request that has arrived is seen through, even if its peer goes. */
static void queue_up(struct peer *p, enum role role)
{
	channel_pause(p->channel, true);
	p->role = role;
	TAILQ_REMOVE(&p->control->peers, p, entry);
	TAILQ_INSERT_TAIL(&p->control->peers, p, entry);
}

static int set_policy(struct peer *p, struct frame *f, UNUSED struct err *e)
{
	struct control *c = p->control;

	buf_put(&p->policy, rd_rest(&f->body));
	queue_up(p, ROLE_POLICY);
	loop_defer(c->loop, &c->next_policy, on_next_policy);
	return LATER;
}

/* The sandbox's life */

void control_report(struct control *c, const struct resident_status *status)
{
	struct peer *p;

	buf_clear(&c->status);
	resident_put_status(&c->status, status);
	TAILQ_FOREACH(p, &c->peers, entry)
		if (p->role == ROLE_WATCHER)
			peer_send(p, CONTROL_STATUS, &c->status);
}

static int watch(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	int self = (int)syscall(SYS_pidfd_open, getpid(), 0);

	if (first_peer(p->control, ROLE_WATCHER) == NULL)
		jobs_set_watched(p->control->jobs, true);
	p->role = ROLE_WATCHER;
	if (self >= 0)
		channel_send_fd(p->channel, CONTROL_KEEPER, S(""), self);
	peer_send(p, CONTROL_STATUS, &p->control->status);
	return LATER;
}

static void on_stop(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, stop);

	c->ops->on_stop(c->owner, c->stop_cause);
}

static void stop_soon(struct control *c, const char *cause)
{
	c->stop_cause = cause;
	if (c->listener >= 0)
		loop_defer(c->loop, &c->stop, on_stop);
}

static int stop(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	stop_soon(p->control, "stopped on request");
	return LATER;
}

static int get_stats(struct peer *p, UNUSED struct frame *f,
		     UNUSED struct err *e)
{
	p->role = ROLE_STATS;
	timer_start(&p->patience, PATIENCE_MS);
	p->control->ops->on_measure(p->control->owner);
	return LATER;
}

void control_measured(struct control *c, const struct resident_stats *stats)
{
	uint8_t room[RECORD_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	resident_put_stats(&body, stats);
	for (struct peer *p; (p = first_peer(c, ROLE_STATS)) != NULL;) {
		peer_send(p, CONTROL_STATS, &body);
		peer_finish(p, NULL);
	}
}

/* Freezing and saving */

static int freeze(struct peer *p, struct frame *f, struct err *e)
{
	bool frozen = rd_u8(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	p->role = ROLE_FREEZE;
	p->control->ops->on_freeze(p->control->owner, frozen);
	return LATER;
}

void control_frozen(struct control *c, const struct err *e)
{
	for (struct peer *p; (p = first_peer(c, ROLE_FREEZE)) != NULL;)
		peer_finish(p, e);
}

static void on_next_save(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, next_save);

	if (c->saving != NULL)
		return;
	c->saving = first_peer(c, ROLE_SAVE);
	if (c->saving != NULL)
		c->ops->on_save(c->owner, &c->saving->save);
}

static int save(struct peer *p, struct frame *f, struct err *e)
{
	struct control_save *s = &p->save;
	bool fits =
		slice_to_str(rd_str8(&f->body), s->snapshot,
			     sizeof(s->snapshot)) &&
		slice_to_str(rd_str8(&f->body), s->parent, sizeof(s->parent));

	if (!fits || s->snapshot[0] == '\0')
		return err_set(e, ERR_INVALID,
			       "the snapshot's id is malformed");
	s->with_memory = rd_u8(&f->body);
	s->then_end = rd_u8(&f->body);
	if (frame_done(f, e) < 0)
		return -1;
	queue_up(p, ROLE_SAVE);
	loop_defer(p->control->loop, &p->control->next_save, on_next_save);
	return LATER;
}

void control_saved(struct control *c, const struct resident_saved *saved,
		   const struct err *e)
{
	const struct control_save done = TAKE(c->saving)->save;
	uint8_t room[RECORD_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	resident_put_saved(&body, saved);
	for (struct peer *p = TAILQ_FIRST(&c->peers), *next; p != NULL;
	     p = next) {
		next = TAILQ_NEXT(p, entry);
		if (p->role != ROLE_SAVE || p->save.then_end != done.then_end ||
		    strcmp(p->save.snapshot, done.snapshot) != 0)
			continue;
		if (e == NULL)
			peer_send(p, CONTROL_SAVED, &body);
		peer_finish(p, e);
	}
	loop_defer(c->loop, &c->next_save, on_next_save);
}

void control_fix_sessions(struct control *c, bool fixed)
{
	struct peer *p;

	c->sessions_fixed = fixed;
	TAILQ_FOREACH(p, &c->peers, entry)
		if (p->role == ROLE_STREAM)
			channel_pause(p->channel, fixed);
}

/* Sessions */

static int reserve(struct peer *p, struct frame *f, struct err *e)
{
	struct slice session = rd_str8(&f->body);

	return jobs_reserve(p->control->jobs, session, rd_rest(&f->body), e);
}

static int drop(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = jobs_find(p->control->jobs, rd_str8(&f->body), e);

	if (j == NULL)
		return -1;
	jobs_drop(p->control->jobs, j);
	return DONE;
}

static int kill_job(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = jobs_find(p->control->jobs, rd_str8(&f->body), e);

	return j != NULL ? job_signal(j, rd_u8(&f->body), e) : -1;
}

static void describe(struct peer *p, const struct job *j)
{
	AUTO(buf_fini) struct buf body = buf_new(j->size + RECORD_SIZE);
	struct resident_process record = j->record;

	if (p->listing.brief) {
		record.argv = record.env = NULL;
		record.user = record.cwd = record.tag = NULL;
	}
	resident_put_process(&body, &record);
	peer_send(p, CONTROL_PROCESS, &body);
}

/* As far as the connection takes it; on_drain() goes on. May free p. */
static void continue_listing(struct peer *p)
{
	struct listing *l = &p->listing;

	for (const struct job *j = jobs_after(p->control->jobs, l->after);
	     j != NULL; j = jobs_next(j)) {
		if (channel_backlog(p->channel) > 0)
			return;
		if (!l->only_running || j->record.phase == PROCESS_RUNNING)
			describe(p, j);
		snprintf(l->after, sizeof(l->after), "%s", j->record.session);
	}
	peer_finish(p, NULL);
}

static int list(struct peer *p, struct frame *f, struct err *e)
{
	struct slice session = rd_str8(&f->body), after = rd_str8(&f->body);
	struct listing *l = &p->listing;

	snprintf(l->after, sizeof(l->after), "%.*s", SLICE_FMT(after));
	l->only_running = rd_u8(&f->body);
	l->brief = rd_u8(&f->body);
	if (frame_done(f, e) < 0)
		return -1;
	if (session.len == 0) {
		p->role = ROLE_LISTING;
		continue_listing(p);
		return LATER;
	}
	const struct job *j = jobs_find(p->control->jobs, session, e);
	if (j == NULL)
		return -1;
	describe(p, j);
	return DONE;
}

/* Streams */

static void on_stream_end(struct job_reader *r, const struct err *e)
{
	peer_finish(CONTAINER_OF(r, struct peer, reader), e);
}

static int open_stream(struct peer *p, struct job *j, uint64_t after)
{
	p->role = ROLE_STREAM;
	p->reader = (struct job_reader){p->channel, .on_end = on_stream_end};
	job_attach(j, &p->reader, after);
	return LATER;
}

/* Requests may be read in another order than they were made. */
static void displace_earlier(const struct peer *p, struct job_reader *r)
{
	struct err why;

	if (r == NULL ||
	    CONTAINER_OF(r, struct peer, reader)->serial > p->serial)
		return;
	err_fill(&why, ERR_DENIED, "a later attachment has taken the session");
	job_detach(r);
	r->on_end(r, &why);
}

static int attach(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = jobs_find(p->control->jobs, rd_str8(&f->body), e);
	uint64_t after = rd_be64(&f->body);
	bool read_only = rd_u8(&f->body), never_start = rd_u8(&f->body);
	bool displace = rd_u8(&f->body);

	if (j == NULL || frame_done(f, e) < 0)
		return -1;
	if (displace)
		displace_earlier(p, j->reader);
	if (j->record.attached)
		return err_set(e, ERR_DENIED,
			       "the session is attached already");
	if (never_start && j->record.phase == PROCESS_RESERVED)
		return err_set(e, ERR_NOT_FOUND, "the command has not started");
	if (jobs_start(p->control->jobs, j, read_only, e) < 0)
		return -1;
	return open_stream(p, j, after);
}

static int open_pipe(struct peer *p, struct frame *f, struct err *e)
{
	struct job *j = NULL;

	if (jobs_pipe(p->control->jobs, rd_rest(&f->body), &j, e) < 0)
		return -1;
	return open_stream(p, j, 0);
}

static int input(struct peer *p, struct frame *f, struct err *e)
{
	return job_input(p->reader.job, rd_rest(&f->body), e) < 0 ? -1 : LATER;
}

static int input_end(struct peer *p, UNUSED struct frame *f,
		     UNUSED struct err *e)
{
	job_input_end(p->reader.job);
	return LATER;
}

static int resize(struct peer *p, struct frame *f, struct err *e)
{
	uint16_t cols = rd_be16(&f->body), rows = rd_be16(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	job_resize(p->reader.job, cols, rows);
	return LATER;
}

/* One that comes just after the exit must not cost the reader its output. */
static int signal_job(struct peer *p, struct frame *f, struct err *e)
{
	UNUSED int refused = job_signal(p->reader.job, rd_u8(&f->body), e);

	return LATER;
}

static int leave(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	p->reader.leaving = true;
	return LATER;
}

/* Connections */

static const struct request {
	enum role role; /* in which it is allowed */
	int (*handle)(struct peer *p, struct frame *f, struct err *e);
	bool for_any_keeper, changes_sessions;
} requests[] = {
	[CONTROL_SET_POLICY] = {ROLE_NEW, set_policy, .for_any_keeper = true},
	[CONTROL_WATCH] = {ROLE_NEW, watch},
	[CONTROL_RESERVE] = {ROLE_NEW, reserve, .changes_sessions = true},
	[CONTROL_DROP] = {ROLE_NEW, drop, .changes_sessions = true},
	[CONTROL_KILL] = {ROLE_NEW, kill_job, .changes_sessions = true},
	[CONTROL_LIST] = {ROLE_NEW, list},
	[CONTROL_GET_STATS] = {ROLE_NEW, get_stats},
	[CONTROL_ATTACH] = {ROLE_NEW, attach, .changes_sessions = true},
	[CONTROL_PIPE] = {ROLE_NEW, open_pipe, .changes_sessions = true},
	[CONTROL_FREEZE] = {ROLE_NEW, freeze},
	[CONTROL_SAVE] = {ROLE_NEW, save},
	[CONTROL_STOP] = {ROLE_WATCHER, stop, .for_any_keeper = true},
	[CONTROL_INPUT] = {ROLE_STREAM, input},
	[CONTROL_INPUT_END] = {ROLE_STREAM, input_end},
	[CONTROL_RESIZE] = {ROLE_STREAM, resize},
	[CONTROL_SIGNAL] = {ROLE_STREAM, signal_job},
	[CONTROL_LEAVE] = {ROLE_STREAM, leave},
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
	if (!request->for_any_keeper && p->control->jobs == NULL)
		return err_set(e, ERR_INVALID,
			       "it was started by `airlock run`");
	if (request->changes_sessions && p->control->sessions_fixed)
		return err_set(e, ERR_UNAVAILABLE,
			       "the sandbox is being suspended");
	return request->handle(p, f, e);
}

static int on_frame(void *owner, struct frame *f, struct err *e)
{
	struct peer *p = owner;
	struct err why;

	if (p->role == ROLE_ANSWERED)
		return 0;
	if (p->role != requests[f->type].role)
		return err_set(e, ERR_INVALID, "frame %u is out of turn",
			       f->type);
	int outcome = serve(p, f, &why);
	if (outcome == LATER)
		return 0;
	job_detach(&p->reader);
	peer_finish(p, outcome == DONE ? NULL : &why);
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct peer *p = owner;
	struct control *c = p->control;
	bool was_watching = p->role == ROLE_WATCHER;

	if (p->is_lifeline)
		stop_soon(c, "whoever started it has gone");
	peer_free(p);
	if (was_watching && c->jobs != NULL &&
	    first_peer(c, ROLE_WATCHER) == NULL)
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
		continue_listing(p);
}

static void on_patience_over(struct timer *t)
{
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "nothing came in %d seconds",
		 PATIENCE_MS / 1000);
	peer_finish(CONTAINER_OF(t, struct peer, patience), &e);
}

static const struct frame_rule rules[] = {
	{CONTROL_SET_POLICY, .on_frame = on_frame},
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
	p->policy = buf_new(CONTROL_REQUEST_MAX);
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
			    PATIENCE_MS);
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
	c->status = buf_new(RECORD_SIZE);
	TAILQ_INIT(&c->peers);
	watch_init(&c->incoming, loop, listener, on_incoming);
	timer_init(&c->accept_pause, loop, on_accept_pause_over);
	return c;
}

void control_adopt(struct control *c, int fd, bool lifeline)
{
	peer_new(c, fd, ROLE_WATCHER)->is_lifeline = lifeline;
}

void control_serve(struct control *c, struct jobs *jobs)
{
	c->jobs = jobs;
	watch_set(&c->incoming, WATCH_READ);
}

/* Frees every peer whose role is not among those spared. */
static void hang_up(struct control *c, unsigned spared)
{
	watch_stop(&c->incoming);
	timer_stop(&c->accept_pause);
	deferred_cancel(&c->next_policy);
	deferred_cancel(&c->next_save);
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
