/*
 * The loop's half of server/sandboxes.h: follows each keeper, and runs a round
 * (server/round.h) whenever either it or the database has news.
 */
#include <search.h>
#include <stdio.h>

#include "base/mem.h"
#include "server/lasting/collector.h"
#include "server/lasting/courier.h"
#include "server/lasting/vigil.h"
#include "server/log.h"
#include "server/pool.h"
#include "server/sandboxes.h"

#define RETRY_MS 1000
#define QUIET_POLL_MS 5000

LIST_HEAD(waiters, sandbox_waiter);

/* Exists from the first mention of its id until it has settled. */
struct sandbox {
	char id[ID_SIZE]; /* first, as the tree's key */
	char folder[SANDBOX_ID_LEN + 1];
	struct server *server;
	struct facts facts;
	struct outlook outlook;
	struct resident_watch *watch;
	struct courier couriers[ORDER_KINDS];
	struct vigil vigil;
	int64_t unused_at; /* a fact once the vigil is over */

	struct job job;
	struct round *round; /* under way */
	uint64_t rounds;     /* begun so far */
	bool again, stopping, settled;
	struct timer retry;

	struct waiters waiters;
	struct deferred notify;
};

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void let_keeper_go(struct sandbox *sb)
{
	for (size_t i = 0; i < ORDER_KINDS; i++)
		courier_cancel(&sb->couriers[i]);
	vigil_cancel(&sb->vigil);
	resident_watch_free(TAKE(sb->watch));
}

static void sandbox_free(void *arg)
{
	struct sandbox *sb = arg;

	while (!LIST_EMPTY(&sb->waiters))
		sandbox_waiter_cancel(LIST_FIRST(&sb->waiters));
	let_keeper_go(sb);
	timer_stop(&sb->retry);
	deferred_cancel(&sb->notify);
	free(sb);
}

static struct resident keeper_of(const struct sandbox *sb)
{
	return (struct resident){sb->server->loop,
				 sb->server->settings->home.fd, sb->folder,
				 (uint32_t)sb->facts.keeper.incarnation};
}

static bool is_ready(const struct sandbox *sb)
{
	return sb->outlook.clear && sb->facts.keeper.ran &&
	       !sb->facts.keeper.ended && !sb->facts.unwanted;
}

static void wake(struct sandbox *sb, struct sandbox_waiter *w)
{
	struct err e = sb->outlook.why_not;

	sandbox_waiter_cancel(w);
	w->out_of_memory = sb->facts.keeper.status.out_of_memory;
	w->on_event(w, w->kind == WAITS_FOR_START && !is_ready(sb) ? &e : NULL);
}

static void on_notify(struct deferred *d)
{
	struct sandbox *sb = CONTAINER_OF(d, struct sandbox, notify);
	struct waiters due = LIST_HEAD_INITIALIZER(due);

	for (struct sandbox_waiter *w = LIST_FIRST(&sb->waiters), *next;
	     w != NULL; w = next) {
		next = LIST_NEXT(w, link);
		if (w->due || (w->kind == WAITS_FOR_START && is_ready(sb))) {
			LIST_REMOVE(w, link);
			LIST_INSERT_HEAD(&due, w, link);
		}
	}
	while (!LIST_EMPTY(&due))
		wake(sb, LIST_FIRST(&due));
	if (sb->settled && LIST_EMPTY(&sb->waiters)) {
		tdelete(sb, &sb->server->sandboxes, compare);
		sandbox_free(sb);
	}
}

static void notify(struct sandbox *sb)
{
	loop_defer(sb->server->loop, &sb->notify, on_notify);
}

static void review(struct sandbox *sb);

static void on_running(void *owner, const struct resident_status *status)
{
	struct sandbox *sb = owner;

	sb->facts.keeper.ran = true;
	sb->facts.keeper.status = *status;
	review(sb);
	notify(sb);
}

static void on_end(void *owner, const struct resident_status *status)
{
	struct sandbox *sb = owner;

	sb->facts.keeper.ended = true;
	sb->facts.keeper.status = *status;
	let_keeper_go(sb);
	/* The host may be going down, which only the next server can tell. */
	if (sb->server->draining && !status->planned && !sb->stopping &&
	    LIST_EMPTY(&sb->waiters))
		return;
	review(sb);
}

static void on_reply(void *owner)
{
	review(owner);
}

static void obey(struct sandbox *sb, struct round *r)
{
	static const struct resident_watch_ops ops = {on_running, on_end};
	const struct keeper_facts *found = &r->facts.keeper;
	struct keeper_facts *k = &sb->facts.keeper;

	if (found->incarnation != k->incarnation) {
		let_keeper_go(sb);
		*k = (struct keeper_facts){found->incarnation};
	}
	if (found->ended && !k->ended) {
		on_end(sb, &found->status);
		return;
	}

	if (r->pooled != NULL)
		pool_bind(sb->server, r->pooled, r->tenure.holding.term);
	if (r->postponed) {
		timer_start(&sb->retry, RETRY_MS);
		return;
	}

	const struct resident keeper = keeper_of(sb);
	if (!r->settled && !k->ended && !TAKE_LEAVING(k->watched, true))
		sb->watch = resident_watch(&keeper, &r->launch, &ops, sb);
	if (sb->watch == NULL)
		return;
	if (r->stop)
		resident_stop(sb->watch);
	for (size_t i = 0; i < ORDER_KINDS; i++)
		courier_give(&sb->couriers[i], &keeper, &r->orders[i]);
}

static bool is_unfinished(const struct operation_row *op, const char *id)
{
	while (op != NULL && strcmp(op->id, id) != 0)
		op = op->next;
	return op != NULL && op->state <= OPERATION_RUNNING;
}

static bool has_come(const struct sandbox_waiter *w, const struct round *r)
{
	switch (w->kind) {
	case WAITS_FOR_START:
		return r->outlook.aim != SANDBOX_RUNNING || r->outlook.foreign;
	case WAITS_FOR_CHANGE:
		return r->changed;
	case WAITS_FOR_END:
		return r->settled && r->outlook.aim == SANDBOX_DELETED;
	case WAITS_FOR_OPERATION:
		break;
	}
	return !is_unfinished(r->operations, w->operation);
}

/*
 * A round that began before a waiter came may have missed what that one asked.
 */
static void mark_waiters(struct sandbox *sb, const struct round *r)
{
	struct sandbox_waiter *w;

	LIST_FOREACH(w, &sb->waiters, link) {
		bool missed =
			w->since == sb->rounds && w->kind != WAITS_FOR_CHANGE;
		bool come = has_come(w, r);

		sb->again |= come && missed;
		w->due |= come && !missed;
	}
}

/*
 * Nobody tells us what another node does with a sandbox, or that one with no
 * keeper has passed to another. This lasts only while somebody waits.
 */
static void poll_if_movable(struct sandbox *sb, const struct round *r)
{
	if (r->outlook.foreign || (sb->server->fleet != NULL && r->settled))
		timer_start(&sb->retry,
			    r->operations != NULL ? RETRY_MS : QUIET_POLL_MS);
}

static void run_round(struct job *j)
{
	round_run(CONTAINER_OF(j, struct sandbox, job)->round);
}

static void on_round(struct job *j)
{
	struct sandbox *sb = CONTAINER_OF(j, struct sandbox, job);
	struct round *r = sb->round;

	if (r->failed) {
		server_log_error("sandbox_not_recorded", &r->error);
		timer_start(&sb->retry, RETRY_MS);
	} else {
		obey(sb, r);
		mark_waiters(sb, r);
		sb->outlook = r->outlook;
		sb->stopping = r->stop;
		sb->settled = r->settled;
		notify(sb);
		poll_if_movable(sb, r);
		if (r->litter)
			snapshots_collect(sb->server);
	}
	/* A round that fails may have committed its first transaction. */
	for (const struct sandbox_row *f = r->forks; f != NULL; f = f->next)
		sandboxes_review(sb->server, f->id);
	arena_fini(&r->arena);
	free(TAKE(sb->round));
	if (TAKE_LEAVING(sb->again, false))
		review(sb);
}

static void review(struct sandbox *sb)
{
	sb->settled = false;
	if (sb->round != NULL) {
		sb->again = true;
		return;
	}
	timer_stop(&sb->retry);
	sb->rounds++;
	sb->round = NEW(struct round);
	*sb->round = (struct round){sb->server, sb->id, sb->facts,
				    .launch.fd = -1, .launch.keeper.pidfd = -1};
	sb->job = (struct job){run_round, on_round};
	workers_submit(sb->server->workers, &sb->job);
}

static void on_retry(struct timer *t)
{
	review(CONTAINER_OF(t, struct sandbox, retry));
}

static struct sandbox *sandbox_of(struct server *s, const char *id)
{
	struct sandbox *const *found = tfind(id, &s->sandboxes, compare);

	if (found != NULL)
		return *found;

	struct sandbox *sb = NEW(struct sandbox);
	snprintf(sb->id, sizeof(sb->id), "%s", id);
	REQUIRE(folder_id_of(id, sb->folder));
	sb->server = s;
	timer_init(&sb->retry, s->loop, on_retry);
	for (size_t i = 0; i < ORDER_KINDS; i++)
		courier_init(&sb->couriers[i], s->loop,
			     &sb->facts.keeper.replies[i], on_reply, sb);
	REQUIRE(tsearch(sb, &s->sandboxes, compare) != NULL);
	return sb;
}

void sandboxes_review(struct server *s, const char *id)
{
	review(sandbox_of(s, id));
}

void sandboxes_attend(struct server *s, const char *id)
{
	struct sandbox *sb = sandbox_of(s, id);

	if (sb->round == NULL)
		review(sb);
}

void sandboxes_destroy(struct server *s, const char *id)
{
	struct sandbox *sb = sandbox_of(s, id);

	sb->facts.unwanted = true;
	review(sb);
}

void sandboxes_note_use(struct server *s, const char *id)
{
	struct sandbox *sb = sandbox_of(s, id);

	sb->facts.used_at = now_ms();
	review(sb);
}

static void on_vigil(struct vigil *v)
{
	struct sandbox *sb = CONTAINER_OF(v, struct sandbox, vigil);

	sb->facts.busy_at = v->busy_at;
	sb->facts.unused_at = sb->unused_at;
	review(sb);
}

/* Whether a new server has yet to reach a keeper that it may have to ask. */
static bool is_being_adopted(const struct sandbox *sb)
{
	const struct keeper_facts *k = &sb->facts.keeper;

	if (sb->round != NULL && sb->rounds == 1)
		return true;
	return sb->outlook.heeds != 0 && sb->outlook.clear && k->watched &&
	       !k->ran && !k->ended;
}

void sandboxes_note_idle(struct server *s, const char *id)
{
	struct sandbox *sb = sandbox_of(s, id);
	const struct resident keeper = keeper_of(sb);

	if (is_being_adopted(sb))
		return; /* it is still due at the next tick */
	sb->unused_at = now_ms();
	if (sb->outlook.heeds != 0 && is_ready(sb))
		vigil_start(&sb->vigil, &keeper, sb->outlook.heeds, on_vigil);
	else
		on_vigil(&sb->vigil);
}

static void add_waiter(struct server *s, const char *id,
		       struct sandbox_waiter *w)
{
	struct sandbox *sb = sandbox_of(s, id);

	w->sandbox = sb;
	w->since = sb->rounds;
	LIST_INSERT_HEAD(&sb->waiters, w, link);
	bool polls = sb->outlook.foreign && w->kind == WAITS_FOR_CHANGE;

	if (sb->round == NULL && !polls &&
	    (!sb->outlook.clear || w->kind == WAITS_FOR_OPERATION))
		review(sb);
	notify(sb);
}

void sandboxes_await(struct server *s, const char *id, struct sandbox_waiter *w,
		     void (*on_event)(struct sandbox_waiter *w,
				      const struct err *e))
{
	*w = (struct sandbox_waiter){.on_event = on_event};
	add_waiter(s, id, w);
}

void sandboxes_watch(struct server *s, const char *id, struct sandbox_waiter *w,
		     void (*on_event)(struct sandbox_waiter *w,
				      const struct err *e))
{
	*w = (struct sandbox_waiter){.on_event = on_event,
				     .kind = WAITS_FOR_CHANGE};
	add_waiter(s, id, w);
}

void sandboxes_await_gone(struct server *s, const char *id,
			  struct sandbox_waiter *w,
			  void (*on_event)(struct sandbox_waiter *w,
					   const struct err *e))
{
	*w = (struct sandbox_waiter){.on_event = on_event,
				     .kind = WAITS_FOR_END};
	add_waiter(s, id, w);
}

void sandboxes_await_operation(struct server *s, const struct operation_row *op,
			       struct sandbox_waiter *w,
			       void (*on_event)(struct sandbox_waiter *w,
						const struct err *e))
{
	*w = (struct sandbox_waiter){.on_event = on_event,
				     .kind = WAITS_FOR_OPERATION,
				     .operation = op->id};
	add_waiter(s, op->sandbox_id, w);
}

void sandbox_waiter_cancel(struct sandbox_waiter *w)
{
	struct sandbox *sb = TAKE(w->sandbox);

	if (sb == NULL)
		return;
	LIST_REMOVE(w, link);
	if (sb->settled)
		notify(sb); /* which frees it, if that was the last */
}

struct resident sandboxes_keeper(struct server *s, const char *id)
{
	struct sandbox *sb = sandbox_of(s, id);

	if (!sb->facts.keeper.watched && sb->round == NULL)
		review(sb);
	return keeper_of(sb);
}

enum sandbox_state sandboxes_absent_state(struct server *s, const char *id)
{
	struct sandbox *const *found = tfind(id, &s->sandboxes, compare);

	return found != NULL && (*found)->outlook.aim > SANDBOX_RUNNING
		       ? (*found)->outlook.aim
		       : SANDBOX_STOPPED;
}

bool sandboxes_has_moved(struct server *s, const char *id)
{
	struct sandbox *const *found = tfind(id, &s->sandboxes, compare);

	return found != NULL && (*found)->outlook.foreign;
}

bool sandboxes_is_asleep(struct server *s, const char *id)
{
	struct sandbox *const *found = tfind(id, &s->sandboxes, compare);

	return found != NULL && (*found)->outlook.suspends;
}

static void find_ending(const void *node, VISIT visit, void *found)
{
	const struct sandbox *sb = *(struct sandbox *const *)node;

	if (visit == postorder || visit == leaf)
		*(bool *)found |=
			sb->round != NULL || (sb->stopping && !sb->settled);
}

bool sandboxes_busy(const struct server *s)
{
	bool found = false;

	twalk_r(s->sandboxes, find_ending, &found);
	return found;
}

void sandboxes_leave(struct server *s)
{
	REQUIRE(workers_idle(s->workers));
	tdestroy(TAKE(s->sandboxes), sandbox_free);
	collector_stop(s);
}
