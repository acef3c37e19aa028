/*
 * The loop's half of server/sandboxes.h: follows each keeper, and runs a round
 * (server/round.h) whenever either it or the database has news.
 */
#include <search.h>
#include <stdio.h>

#include "base/mem.h"
#include "server/log.h"
#include "server/round.h"
#include "server/sandboxes.h"

#define RETRY_MS 1000
#define ATTEMPTS_MAX 3

LIST_HEAD(waiters, sandbox_waiter);

/* Exists from the first mention of its id until it has settled. */
struct sandbox {
	char id[ID_SIZE]; /* first, as the tree's key */
	char folder[SANDBOX_ID_LEN + 1];
	struct server *server;
	struct facts facts;
	struct resident_watch *watch;
	struct resident_call *update;
	char updating[ID_SIZE]; /* that operation */
	unsigned attempts;

	struct job job;
	struct round *round; /* under way */
	bool again, stopping, changed, settled;
	struct timer retry;

	struct waiters waiters;
	struct deferred notify;
};

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

static void sandbox_free(void *arg)
{
	struct sandbox *sb = arg;

	while (!LIST_EMPTY(&sb->waiters))
		sandbox_waiter_cancel(LIST_FIRST(&sb->waiters));
	resident_call_free(sb->update);
	resident_watch_free(sb->watch);
	timer_stop(&sb->retry);
	deferred_cancel(&sb->notify);
	free(sb);
}

static struct resident keeper_of(const struct sandbox *sb)
{
	return (struct resident){sb->server->loop,
				 sb->server->settings->home.fd, sb->folder};
}

static bool is_over(const struct sandbox *sb)
{
	return sb->stopping || sb->facts.unwanted || sb->facts.ended ||
	       sb->settled;
}

static void wake(struct sandbox *sb, struct sandbox_waiter *w)
{
	struct err e = sb->facts.status.cause;

	if (sb->facts.status.state != RESIDENT_FAILED || sb->facts.ran)
		err_fill(&e, ERR_UNAVAILABLE, "the sandbox has ended");
	sandbox_waiter_cancel(w);
	w->out_of_memory = sb->facts.status.out_of_memory;
	w->on_event(w, w->kind == WAITS_FOR_START && is_over(sb) ? &e : NULL);
}

static void on_notify(struct deferred *d)
{
	struct sandbox *sb = CONTAINER_OF(d, struct sandbox, notify);
	struct waiters due = LIST_HEAD_INITIALIZER(due);
	const bool has_come[] = {
		[WAITS_FOR_START] = sb->facts.ran || is_over(sb),
		[WAITS_FOR_CHANGE] = TAKE_LEAVING(sb->changed, false),
		[WAITS_FOR_END] = sb->settled,
	};

	for (struct sandbox_waiter *w = LIST_FIRST(&sb->waiters), *next;
	     w != NULL; w = next) {
		next = LIST_NEXT(w, link);
		if (has_come[w->kind]) {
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

	sb->facts.ran = true;
	sb->facts.status = *status;
	review(sb);
	notify(sb);
}

static void on_end(void *owner, const struct resident_status *status)
{
	struct sandbox *sb = owner;

	sb->facts.ended = true;
	sb->facts.status = *status;
	resident_call_free(TAKE(sb->update));
	resident_watch_free(TAKE(sb->watch));
	review(sb);
	notify(sb);
}

static void on_updated(void *owner, const struct err *e)
{
	struct sandbox *sb = owner;

	/* A keeper that has not answered may have applied it: ask again. */
	if (e == NULL ||
	    (e->code != ERR_TIMEOUT &&
	     (e->code != ERR_UNAVAILABLE || ++sb->attempts == ATTEMPTS_MAX))) {
		sb->attempts = 0;
		memcpy(sb->facts.update.operation, sb->updating, ID_SIZE);
		sb->facts.update.failed = e != NULL;
		sb->facts.update.cause = e != NULL ? *e : (struct err){0};
	}
	resident_call_free(TAKE(sb->update));
	review(sb);
}

static void obey(struct sandbox *sb, struct round *r)
{
	static const struct resident_watch_ops ops = {on_running, on_end};
	const struct resident keeper = keeper_of(sb);

	if (r->facts.ended && !sb->facts.ended) {
		on_end(sb, &r->facts.status);
		return;
	}
	if (!r->settled && !sb->facts.ended &&
	    !TAKE_LEAVING(sb->facts.watched, true))
		sb->watch = resident_watch(&keeper, &r->launch, &ops, sb);
	sb->stopping |= r->stop;
	if (r->stop && sb->watch != NULL)
		resident_stop(sb->watch);
	if (r->policy != NULL && sb->watch != NULL && sb->update == NULL &&
	    strcmp(r->operation, sb->facts.update.operation) != 0) {
		snprintf(sb->updating, sizeof(sb->updating), "%s",
			 r->operation);
		sb->update = resident_set_policy(&keeper, slice_str(r->policy),
						 on_updated, sb);
	}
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
		sb->changed |= r->changed;
		sb->settled = r->settled;
		notify(sb);
	}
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
	REQUIRE(tsearch(sb, &s->sandboxes, compare) != NULL);
	return sb;
}

void sandboxes_review(struct server *s, const char *id)
{
	review(sandbox_of(s, id));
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

void sandboxes_expire(struct server *s, const char *id)
{
	struct sandbox *sb = sandbox_of(s, id);

	sb->facts.unused_at = now_ms();
	review(sb);
}

static void add_waiter(struct server *s, const char *id,
		       struct sandbox_waiter *w)
{
	struct sandbox *sb = sandbox_of(s, id);

	w->sandbox = sb;
	LIST_INSERT_HEAD(&sb->waiters, w, link);
	if (!sb->facts.watched && sb->round == NULL)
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

	if (!sb->facts.watched && sb->round == NULL)
		review(sb);
	return keeper_of(sb);
}

static void find_ending(const void *node, VISIT visit, void *found)
{
	const struct sandbox *sb = *(struct sandbox *const *)node;

	if (visit == postorder || visit == leaf)
		*(bool *)found |=
			sb->round != NULL || (is_over(sb) && !sb->settled);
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
}
