#include "server/upkeep.h"

#include "base/mem.h"
#include "server/database.h"
#include "server/fleet/fleet.h"
#include "server/lasting/collector.h"
#include "server/log.h"
#include "server/sandboxes.h"
#include "store/replays.h"

#define TICK_MS 1000
#define TIDY_EVERY_MS 60000
#define OPERATIONS_KEPT_MS (INT64_C(1000) * 2 * KEYED_DAY)

struct upkeep {
	struct server *server;
	const struct part *const *parts;
	struct timer tick;
	struct job job;
	int64_t tidied_at;
	struct sandbox_row *rows;
	bool in_doubt;
	struct sandbox_row *doubted;
	struct arena arena; /* holds those */
};

static int tidy(struct db *db, void *arg, struct err *e)
{
	const struct upkeep *u = arg;
	int64_t now = u->tidied_at;

	for (const struct part *const *p = u->parts; *p != NULL; p++)
		if ((*p)->tidy != NULL && (*p)->tidy(db, now, e) < 0)
			return -1;
	if (replay_row_tidy(db, now, e) < 0)
		return -1;
	return operation_row_tidy(db, now - OPERATIONS_KEPT_MS, e);
}

static int find_due(struct db *db, void *arg, struct err *e)
{
	struct upkeep *u = arg;

	return fleet_list_due(u->server, db, &u->arena, &u->rows, e);
}

static int find_doubted(struct db *db, void *arg, struct err *e)
{
	struct upkeep *u = arg;

	if (fleet_list_active(u->server, db, &u->arena, &u->doubted, e) < 0)
		return -1;
	u->in_doubt = false;
	return 0;
}

static void attempt(struct upkeep *u, bool writes,
		    int (*work)(struct db *db, void *arg, struct err *e))
{
	struct err e;

	if (server_transact(u->server, writes, work, u, &e) < 0)
		server_log_error("upkeep_failed", &e);
}

static void run_tick(struct job *j)
{
	struct upkeep *u = CONTAINER_OF(j, struct upkeep, job);

	u->rows = u->doubted = NULL;
	arena_fini(&u->arena);
	if (now_ms() - u->tidied_at >= TIDY_EVERY_MS) {
		u->tidied_at = now_ms();
		if (fleet_is_senior(u->server))
			attempt(u, true, tidy);
		/* Whatever was still in use when its keeper was found dead. */
		resident_sweep(u->server->settings->home.fd, NULL);
	}
	attempt(u, false, find_due);
	u->in_doubt |= database_take_doubt(u->server->database);
	/* As a writer, so as to come after a commit that is still under way. */
	if (u->in_doubt)
		attempt(u, true, find_doubted);
}

static bool is_in_use(const struct server *s, const char *id)
{
	const struct call *c;

	LIST_FOREACH(c, &s->calls, link)
		if (strcmp(c->using, id) == 0)
			return true;
	return false;
}

static void on_ticked(struct job *j)
{
	struct upkeep *u = CONTAINER_OF(j, struct upkeep, job);

	for (const struct sandbox_row *r = u->rows; r != NULL; r = r->next)
		(is_in_use(u->server, r->id)
			 ? sandboxes_note_use
			 : sandboxes_note_idle)(u->server, r->id);
	for (const struct sandbox_row *r = u->doubted; r != NULL; r = r->next)
		sandboxes_review(u->server, r->id);
	timer_start(&u->tick, TICK_MS);
}

static void on_tick(struct timer *t)
{
	struct upkeep *u = CONTAINER_OF(t, struct upkeep, tick);

	u->job = (struct job){run_tick, on_ticked};
	workers_submit(u->server->workers, &u->job);
}

static int read_active(struct db *db, void *arg, struct err *e)
{
	struct upkeep *u = arg;

	return fleet_list_active(u->server, db, &u->arena, &u->rows, e);
}

int upkeep_start(struct server *s, const struct part *const *parts,
		 struct upkeep **out, struct err *e)
{
	struct upkeep *u = NEW(struct upkeep);

	*u = (struct upkeep){s, parts};
	resident_sweep(s->settings->home.fd, NULL);
	if (server_transact(s, false, read_active, u, e) < 0) {
		upkeep_free(u);
		return -1;
	}
	for (const struct sandbox_row *r = u->rows; r != NULL; r = r->next)
		(r->ephemeral ? sandboxes_destroy : sandboxes_review)(s, r->id);
	collector_start(s);
	timer_init(&u->tick, s->loop, on_tick);
	timer_start(&u->tick, TICK_MS);
	*out = u;
	return 0;
}

void upkeep_free(struct upkeep *u)
{
	if (u == NULL)
		return;
	workers_finish(u->server->workers);
	timer_stop(&u->tick);
	arena_fini(&u->arena);
	free(u);
}
