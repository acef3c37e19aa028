#include "server/volumes/sweeper.h"

#include "base/mem.h"
#include "runtime/volume.h"
#include "server/fleet/fleet.h"
#include "server/log.h"
#include "server/volumes/errand.h"
#include "store/volumes.h"

#define FIRST_MS 1000
#define EVERY_MS 60000
#define BUSY_MS 1000 /* a sandbox that is ending still has one */

struct sweeper {
	struct server *server;
	struct timer tick;
	struct job job;
	bool working, again;

	/* The worker's. */
	struct arena arena;
	struct volume_row *condemned;
	bool busy;
};

static int list(struct db *db, void *arg, struct err *e)
{
	struct sweeper *w = arg;
	struct volume_row *all = NULL, **last = &w->condemned;

	if (volume_row_condemned(db, &w->arena, &all, e) < 0)
		return -1;
	for (bool here = false; all != NULL;) {
		struct volume_row *row = all;

		all = TAKE(row->next);
		if (fleet_is_home(w->server, db, row->tenant, &here, e) < 0)
			return -1;
		if (here) {
			*last = row;
			last = &row->next;
		}
	}
	return 0;
}

static int forget(struct db *db, void *arg, struct err *e)
{
	return volume_row_delete(db, ((const struct volume_row *)arg)->id, e);
}

static int sweep_one(const struct server *s, struct volume_row *row,
		     struct err *e)
{
	const struct volume volume = {&s->settings->home, row->tenant, row->id,
				      -1};

	/* Else a loss of power could bring back the row, with no files. */
	if (server_sync(s, e) < 0 || volume_remove(&volume, e) < 0)
		return -1;
	return server_transact(s, true, forget, row, e);
}

static void run(struct job *j)
{
	struct sweeper *w = CONTAINER_OF(j, struct sweeper, job);
	struct err e;

	w->busy = false;
	w->condemned = NULL;
	if (server_transact(w->server, false, list, w, &e) < 0)
		server_log_error("volume_not_removed", &e);
	for (struct volume_row *r = w->condemned; r != NULL; r = r->next) {
		if (sweep_one(w->server, r, &e) == 0)
			continue;
		if (e.code == ERR_UNAVAILABLE)
			w->busy = true;
		else
			server_log_error("volume_not_removed", &e);
	}
	arena_fini(&w->arena);
}

static void on_swept(struct job *j)
{
	struct sweeper *w = CONTAINER_OF(j, struct sweeper, job);

	w->working = false;
	timer_start(&w->tick, w->again ? 0 : w->busy ? BUSY_MS : EVERY_MS);
}

static void on_tick(struct timer *t)
{
	struct sweeper *w = CONTAINER_OF(t, struct sweeper, tick);

	if (w->server->draining)
		return;
	w->working = true;
	w->again = false;
	w->job = (struct job){run, on_swept};
	workers_submit(w->server->workers, &w->job);
}

void volumes_sweep(struct server *s)
{
	s->sweeper->again = true;
	if (!s->sweeper->working)
		timer_start(&s->sweeper->tick, 0);
}

static int start(struct server *s, UNUSED struct err *e)
{
	struct sweeper *w = s->sweeper = NEW(struct sweeper);

	w->server = s;
	timer_init(&w->tick, s->loop, on_tick);
	timer_start(&w->tick, FIRST_MS);
	return 0;
}

static void stop(struct server *s)
{
	volume_errands_abandon();
	workers_finish(s->workers);
	timer_stop(&s->sweeper->tick);
	free(TAKE(s->sweeper));
}

const struct part volumes_part = {.start = start, .stop = stop};
