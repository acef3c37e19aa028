#include "server/envd/relay.h"

#include <stdio.h>

#include "base/mem.h"
#include "server/sandboxes.h"

/* With no user: for the last frames to be read, and the next keystroke. */
#define LINGER_MS 1000

struct relay {
	LIST_ENTRY(relay) link;
	struct loop *loop;
	char *tenant;
	char sandbox_id[ID_SIZE];
	char session[RESIDENT_SESSION_ID_MAX + 1]; /* "" once superseded */
	struct resident_call *call;
	LIST_HEAD(, relay_user) users;
	struct deferred settle;
	struct timer linger;

	bool started, paused;
	uint32_t pid;
	uint64_t written, kept; /* as on_kept() counts */
	bool input_waits;
};

static LIST_HEAD(, relay) relays;

static void update_pause(struct relay *r)
{
	const struct relay_user *u;
	bool wanted = false;

	LIST_FOREACH(u, &r->users, link)
		wanted |= u->stalled;
	if (TAKE_LEAVING(r->paused, wanted) != wanted)
		resident_pause(r->call, wanted);
}

/* A paused keeper is not heard, and its writers must not wait for a reader. */
static bool is_delivered(const struct relay *r, const struct relay_user *u)
{
	return r->kept >= u->mark || (r->paused && !r->input_waits);
}

/* Tells each user what is due to it. */
static void settle(struct relay *r)
{
	for (struct relay_user *u = LIST_FIRST(&r->users), *next;
	     u != NULL && r->started; u = next) {
		next = LIST_NEXT(u, link);
		if (!TAKE_LEAVING(u->greeted, true)) {
			u->events->on_started(u, r->pid);
		} else if (u->writing && is_delivered(r, u)) {
			u->writing = false;
			u->events->on_delivered(u);
		}
	}
}

static void on_settle(struct deferred *d)
{
	settle(CONTAINER_OF(d, struct relay, settle));
}

static void settle_soon(struct relay *r)
{
	loop_defer(r->loop, &r->settle, on_settle);
}

static void end(struct relay *r, const struct resident_exit *exit,
		const struct err *e)
{
	LIST_REMOVE(r, link);
	for (struct relay_user *u; (u = LIST_FIRST(&r->users)) != NULL;) {
		LIST_REMOVE(u, link);
		u->relay = NULL;
		u->events->on_end(u, exit, e);
	}
	resident_call_free(r->call);
	deferred_cancel(&r->settle);
	timer_stop(&r->linger);
	free(r->tenant);
	free(r);
}

static void on_lingered(struct timer *t)
{
	end(CONTAINER_OF(t, struct relay, linger), NULL, NULL);
}

/* No reader can ask for what it has missed, so the command awaits none. */
static void on_attached(void *owner)
{
	resident_leave(((struct relay *)owner)->call);
}

static void on_started(void *owner, uint32_t pid)
{
	struct relay *r = owner;

	r->started = true;
	r->pid = pid;
	settle(r);
}

static void on_output(void *owner, enum guest_stream stream,
		      UNUSED uint64_t seq, struct slice data)
{
	struct relay *r = owner;
	struct relay_user *u;

	settle(r);
	LIST_FOREACH(u, &r->users, link)
		if (u->events->on_output != NULL)
			u->stalled |= !u->events->on_output(u, stream, data);
	update_pause(r);
	if (r->paused)
		settle_soon(r);
}

static void on_exited(void *owner, const struct resident_exit *exit)
{
	settle(owner);
	end(owner, exit, NULL);
}

static void on_done(void *owner, const struct err *e)
{
	struct err early;

	err_fill(&early, ERR_FAILED, "the command's stream has ended early");
	end(owner, NULL, e != NULL ? e : &early);
}

static void on_drain(void *owner)
{
	((struct relay *)owner)->input_waits = false;
}

static void on_kept(void *owner, uint64_t total)
{
	struct relay *r = owner;

	r->kept = total;
	settle(r);
}

static struct relay *relay_new(struct call *c, const char *session, bool starts)
{
	static const struct resident_stream_ops ops = {
		on_attached, on_started, NULL,	   on_output,
		on_exited,   on_done,	 on_drain, on_kept};
	struct resident keeper = sandboxes_keeper(c->server, c->sandbox->id);
	struct resident_attach how = {
		.session = session,
		.after = starts ? 0 : RESIDENT_FROM_NOW,
		.never_start = !starts,
		/* The keeper may have yet to see that the last one has gone. */
		.displace = true,
	};
	struct relay *r = NEW(struct relay);

	r->loop = c->server->loop;
	r->tenant = xstrdup(c->sandbox->tenant);
	snprintf(r->sandbox_id, sizeof(r->sandbox_id), "%s", c->sandbox->id);
	snprintf(r->session, sizeof(r->session), "%s", session);
	r->call = resident_attach(&keeper, &how, &ops, r);
	timer_init(&r->linger, r->loop, on_lingered);
	LIST_INSERT_HEAD(&relays, r, link);
	return r;
}

static struct relay *find(const char *sandbox_id, const char *session)
{
	struct relay *r;

	LIST_FOREACH(r, &relays, link)
		if (strcmp(r->session, session) == 0 &&
		    strcmp(r->sandbox_id, sandbox_id) == 0)
			break;
	return r;
}

void relay_join(struct relay_user *u, const struct relay_events *events,
		struct call *c, const char *session, enum relay_state state)
{
	struct relay *r = find(c->sandbox->id, session);

	/* It has yet to hear that its keeper has gone, as in a suspend. */
	if (r != NULL && r->paused && state == RELAY_DETACHED)
		TAKE(r)->session[0] = '\0';
	if (r == NULL)
		r = relay_new(c, session, state == RELAY_RESERVED);
	*u = (struct relay_user){events, r};
	LIST_INSERT_HEAD(&r->users, u, link);
	timer_stop(&r->linger);
	settle_soon(r);
}

void relay_leave(struct relay_user *u)
{
	struct relay *r = TAKE(u->relay);

	if (r == NULL)
		return;
	LIST_REMOVE(u, link);
	update_pause(r);
	if (LIST_EMPTY(&r->users))
		timer_start(&r->linger, LINGER_MS);
}

void relay_resume(struct relay_user *u)
{
	u->stalled = false;
	if (u->relay != NULL)
		update_pause(u->relay);
}

static void await_delivery(struct relay_user *u, size_t len)
{
	u->writing = true;
	u->mark = u->relay->written += len;
	settle_soon(u->relay);
}

/*
 * Input may outlast the call that brought it, so a tenant's is counted here.
 * What its keeper is sure to take needs no room.
 */
static bool has_room(const struct relay *r, size_t len)
{
	const struct relay *other;
	uint64_t waiting = len;

	if (r->written - r->kept + len <= GUEST_WINDOW)
		return true;
	LIST_FOREACH(other, &relays, link)
		if (strcmp(other->tenant, r->tenant) == 0)
			waiting += other->written - other->kept;
	return waiting <= RESIDENT_UNSENT_MAX;
}

int relay_write(struct relay_user *u, struct slice data, struct err *e)
{
	struct relay *r = u->relay;

	if (!resident_takes_input(r->call))
		return err_set(
			e, ERR_DENIED,
			"the command's stdin is closed, or it was started without stdin");
	if (!has_room(r, data.len))
		return err_set(
			e, ERR_LIMIT,
			"%zu MiB of input would be waiting for commands to read it",
			RESIDENT_UNSENT_MAX / MIB);
	r->input_waits = !resident_write(r->call, data);
	await_delivery(u, data.len);
	return 0;
}

void relay_write_end(struct relay_user *u)
{
	bool open = resident_takes_input(u->relay->call);

	resident_write_end(u->relay->call);
	await_delivery(u, open);
}

void relay_resize(struct relay_user *u, uint16_t cols, uint16_t rows)
{
	resident_resize(u->relay->call, cols, rows);
}
