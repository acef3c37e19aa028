#include "server/fleet/steward.h"

#include "base/mem.h"
#include "server/fleet/advert.h"
#include "server/fleet/links.h"
#include "server/fleet/moves.h"
#include "server/fleet/pulse.h"
#include "server/log.h"
#include "server/sandboxes.h"

#define TICK_MS 1000
#define BUSY_TICK_MS 200 /* while sandboxes are moving */
#define ADVERT_MS 2000

struct steward {
	struct fleet *fleet;
	struct timer tick;
	struct job job;

	/* The job's. */
	struct node_lease lease;
	json_t *silences; /* for "TERM BEAT", when we first saw it */
	json_t *advertised;
	uint64_t advertised_ms;
	bool failing;

	/* What it has found. */
	struct arena arena;
	struct node_row *silent;
	struct sandbox_row *orphans, *pending;
	struct holdings_count held; /* if the node is emptying; else -1 */
};

static int survey(struct db *db, void *arg, struct err *e)
{
	struct steward *s = arg;
	struct fleet *f = s->fleet;
	bool senior = false;

	if (node_row_silent(db, &s->arena, &s->silent, e) < 0 ||
	    node_is_senior(db, f->number, &senior, e) < 0 ||
	    holdings_orphaned(db, &s->arena, &s->orphans, e) < 0 ||
	    holdings_pending(db, s->lease.term, &s->arena, &s->pending, e) < 0)
		return -1;
	f->senior = senior;
	return fleet_is_emptying(f)
		       ? holdings_count(db, s->lease.term, &s->held, e)
		       : 0;
}

static int find_pending(struct db *db, void *arg, struct err *e)
{
	struct steward *s = arg;

	return holdings_pending(db, s->lease.term, &s->arena, &s->pending, e);
}

static int end_term(struct db *db, void *arg, struct err *e)
{
	struct node_row *node = arg;
	int ended = node_end_term(db, node, e);

	if (ended > 0)
		server_log("warning", "node_lost",
			   json_pack("{ss ss}", "node", node->name, "term",
				     node->term));
	return MIN(ended, 0);
}

/* The clock is read after the rows were, so a silence is never overrated. */
static int judge_silences(struct steward *s, struct err *e)
{
	AUTO(json_freep)
	json_t *before = TAKE_LEAVING(s->silences, json_object());
	uint64_t now = node_clock_ms();

	for (struct node_row *n = s->silent; n != NULL; n = n->next) {
		if (n->term == NULL || fleet_is_self(s->fleet, n))
			continue;

		AUTO(freep)
		char *key = xasprintf("%s %lld", n->term, (long long)n->beat);
		const json_t *seen = json_object_get(before, key);
		uint64_t since =
			seen != NULL ? (uint64_t)json_integer_value(seen) : now;

		json_object_set_new(s->silences, key,
				    json_integer((json_int_t)since));
		if (now - since < pulse_patience_ms(n))
			continue;
		if (server_transact(s->fleet->server, true, end_term, n, e) < 0)
			return -1;
	}
	return 0;
}

static int advertise(struct steward *s, struct err *e)
{
	/* Without a term, the list under its name may be another's. */
	if (s->lease.term[0] == '\0' ||
	    node_clock_ms() - s->advertised_ms < ADVERT_MS)
		return 0;
	s->advertised_ms = node_clock_ms();
	return advert_refresh(s->fleet, &s->advertised, e);
}

static bool has_moves(const struct steward *s)
{
	return s->orphans != NULL || s->held.all > 0;
}

static int work(struct steward *s, struct err *e)
{
	struct fleet *f = s->fleet;

	if (server_transact(f->server, false, survey, s, e) < 0) {
		/* If the database was down, the others had no chance either. */
		json_object_clear(s->silences);
		return -1;
	}
	if (judge_silences(s, e) < 0 ||
	    (s->orphans != NULL &&
	     server_transact(f->server, true, moves_adopt, f, e) < 0) ||
	    (s->held.all > 0 &&
	     server_transact(f->server, true, moves_drain, f, e) < 0) ||
	    (has_moves(s) &&
	     server_transact(f->server, false, find_pending, s, e) < 0))
		return -1;
	return advertise(s, e);
}

static void run(struct job *j)
{
	struct steward *s = CONTAINER_OF(j, struct steward, job);
	const struct node_lease lease = pulse_lease(s->fleet->pulse);
	struct err e;

	/* Its row may have been removed meanwhile, and its templates with it.
	 */
	if (strcmp(lease.term, s->lease.term) != 0)
		json_decref(TAKE(s->advertised));
	s->lease = lease;
	s->silent = NULL;
	s->orphans = s->pending = NULL;
	s->held = (struct holdings_count){-1, -1};
	arena_fini(&s->arena);

	bool failed = work(s, &e) < 0;
	if (failed && !s->failing)
		server_log_error("fleet_upkeep_failed", &e);
	s->failing = failed;
}

static void on_done(struct job *j)
{
	struct steward *s = CONTAINER_OF(j, struct steward, job);
	struct fleet *f = s->fleet;

	for (const struct node_row *n = s->silent; n != NULL; n = n->next)
		if (n->term == NULL)
			links_cut(f, n->fingerprint);
	for (const struct sandbox_row *r = s->pending; r != NULL; r = r->next)
		sandboxes_attend(f->server, r->id);
	f->emptied = s->held.running == 0;
	timer_start(&s->tick,
		    f->leaving && !s->failing && !f->emptied
			    ? BUSY_TICK_MS
			    : MIN(TICK_MS, (uint64_t)f->self.lease_ms / 6));
}

static void on_tick(struct timer *t)
{
	struct steward *s = CONTAINER_OF(t, struct steward, tick);

	s->job = (struct job){run, on_done};
	workers_submit(s->fleet->server->workers, &s->job);
}

void steward_start(struct fleet *f)
{
	struct steward *s = f->steward = NEW(struct steward);

	s->fleet = f;
	s->silences = json_object();
	timer_init(&s->tick, f->server->loop, on_tick);
	timer_start(&s->tick, 0);
}

void steward_free(struct steward *s)
{
	if (s == NULL)
		return;
	workers_finish(s->fleet->server->workers);
	timer_stop(&s->tick);
	json_decref(s->silences);
	json_decref(s->advertised);
	arena_fini(&s->arena);
	free(s);
}
