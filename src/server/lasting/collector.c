/*
 * Removes the snapshots that nothing needs, and then their chunks. The rows go
 * last of all, so whatever a crash interrupts is done again.
 */
#include "server/lasting/collector.h"

#include "base/mem.h"
#include "image/template.h"
#include "sandbox/snapshot.h"
#include "server/lasting/snapshots.h"
#include "server/log.h"
#include "server/sandboxes.h"

#define FIRST_MS 1000
#define EVERY_MS 60000
#define BUSY_MS 5000 /* if a save or a load was in the way */

struct collector {
	struct server *server;
	struct timer tick;
	struct job job;
	bool working, again;

	/* The job's. */
	struct arena arena;
	struct snapshot_row *first, *end; /* one tenant's, in a list of all */
	const struct snapshot_row *reminder; /* stays, to have it done again */
	bool busy;
};

static int find(struct db *db, void *arg, struct err *e)
{
	struct collector *c = arg;

	if (snapshot_row_expire(db, now_ms(), e) < 0)
		return -1;
	return snapshot_row_unneeded(db, &c->arena, &c->end, e);
}

static int forget(struct db *db, void *arg, struct err *e)
{
	const struct collector *c = arg;

	for (const struct snapshot_row *r = c->first; r != c->end; r = r->next)
		if (r != c->reminder && snapshot_row_delete(db, r->id, e) < 0)
			return -1;
	return 0;
}

static int collect_tenant(struct collector *c, struct err *e)
{
	const struct vault_access access =
		snapshots_access(c->server, c->first->tenant);
	const struct home *home = &c->server->settings->home;
	struct snapshot_collected collected = {0};
	const struct snapshot_row *gravest = c->first;
	bool pinned = false;

	for (const struct snapshot_row *r = c->first; r != c->end;
	     r = r->next) {
		if (snapshot_remove(&access, r->id, e) < 0 ||
		    (r->template_digest != NULL &&
		     template_unpin(home, r->template_tenant, r->id, e) < 0))
			return -1;
		if (r->purged)
			gravest = r;
		pinned |= r->template_digest != NULL;
	}
	bool failed =
		snapshot_collect(&access, gravest->purged, &collected, e) < 0;
	c->busy |= collected.busy > 0;
	c->reminder = failed || collected.busy > 0 ? gravest : NULL;
	if (server_transact(c->server, true, forget, c, e) < 0 || failed)
		return -1;
	return gravest->purged && pinned ? template_collect(home, e) : 0;
}

static void run(struct job *j)
{
	struct collector *c = CONTAINER_OF(j, struct collector, job);
	struct err e;

	c->busy = false;
	/* A loss of power must not bring back a row whose chunks have gone. */
	if (server_transact(c->server, true, find, c, &e) < 0 ||
	    (c->end != NULL && server_sync(c->server, &e) < 0)) {
		server_log_error("snapshots_not_collected", &e);
		c->end = NULL;
	}
	while ((c->first = c->end) != NULL) {
		while (c->end != NULL &&
		       strcmp(c->end->tenant, c->first->tenant) == 0)
			c->end = c->end->next;
		if (collect_tenant(c, &e) < 0)
			server_log_error("snapshots_not_collected", &e);
	}
	arena_fini(&c->arena);
}

static void on_collected(struct job *j)
{
	struct collector *c = CONTAINER_OF(j, struct collector, job);

	c->working = false;
	timer_start(&c->tick, c->again ? 0 : c->busy ? BUSY_MS : EVERY_MS);
}

static void on_tick(struct timer *t)
{
	struct collector *c = CONTAINER_OF(t, struct collector, tick);

	if (c->server->draining)
		return;
	c->working = true;
	c->again = false;
	c->job = (struct job){run, on_collected};
	workers_submit(c->server->workers, &c->job);
}

void snapshots_collect(struct server *s)
{
	struct collector *c = s->collector;

	if (c == NULL)
		return;
	c->again = true;
	if (!c->working)
		timer_start(&c->tick, 0);
}

void collector_start(struct server *s)
{
	struct collector *c = s->collector = NEW(struct collector);

	c->server = s;
	timer_init(&c->tick, s->loop, on_tick);
	timer_start(&c->tick, FIRST_MS);
}

void collector_stop(struct server *s)
{
	if (s->collector == NULL)
		return;
	REQUIRE(!s->collector->working);
	timer_stop(&s->collector->tick);
	free(TAKE(s->collector));
}
