#include "server/round.h"

#include <errno.h>
#include <stdio.h>

#include "image/template.h"
#include "sandbox/snapshot.h"
#include "server/audit/departures.h"
#include "server/lasting/sheet.h"
#include "server/lasting/snapshots.h"
#include "server/lasting/verbs.h"
#include "server/log.h"
#include "server/pool.h"
#include "server/sandboxes.h"

#define LEFTOVERS_MS 30000

static int queue(struct sheet *s, enum operation_kind kind, bool files_only,
		 struct err *e)
{
	const struct operation_row wish = {.kind = kind,
					   .files_only = files_only};
	struct operation_row *op = NULL;

	s->round->changed = true;
	return sandboxes_queue(s->db, s->row, &wish, s->arena, &op, e);
}

/* One that falls due before the last has ended is left out. */
static int queue_scheduled(struct sheet *s, struct err *e)
{
	struct sandbox_row *row = s->row;
	int64_t missed = (s->now - row->checkpoint_at) / row->checkpoint_ms;
	struct operation_row *op = NULL;

	row->checkpoint_at += (missed + 1) * row->checkpoint_ms;
	if (operation_row_unfinished(s->db, row->id, s->arena, &op, e) < 0)
		return -1;
	while (op != NULL && op->kind != OPERATION_CHECKPOINT)
		op = op->next;
	return op == NULL ? queue(s, OPERATION_CHECKPOINT, false, e) : 0;
}

static int queue_due(struct sheet *s, const struct sandbox_due *due,
		     struct err *e)
{
	bool by_deadline = due->why == DUE_BY_DEADLINE;

	if (due->why == DUE_BY_SCHEDULE)
		return queue_scheduled(s, e);
	if (queue(s, due->kind, by_deadline && s->row->deadline_files_only, e) <
	    0)
		return -1;
	/* Paused in place of a suspend, it would lose its files to a reboot. */
	if (due->kind == OPERATION_PAUSE &&
	    (by_deadline || s->row->idle_pause_ms == 0))
		return queue(s, OPERATION_CHECKPOINT, false, e);
	return 0;
}

/* Each pass changes the row's aim or its schedule, so there are few. */
static int heed_clock(struct sheet *s, struct err *e)
{
	const struct facts *f = &s->round->facts;

	if (f->unwanted && s->row->state != SANDBOX_DELETING)
		return queue(s, OPERATION_DELETE, false, e);
	s->row->used_at = MAX(s->row->used_at, f->busy_at);
	for (;;) {
		struct sandbox_due due = sandbox_row_next(s->row);

		if (due.at == 0 ||
		    due.at > (due.why == DUE_IF_IDLE ? f->unused_at : s->now))
			return 0;
		if (queue_due(s, &due, e) < 0)
			return -1;
	}
}

static void note_start(struct sheet *s)
{
	const struct resident_status *status = &s->keeper->status;
	struct sandbox_row *row = s->row;

	if (row->state == SANDBOX_RUNNING || row->state == SANDBOX_PAUSED ||
	    row->state == SANDBOX_DELETING)
		return;
	if (row->state >= SANDBOX_STOPPED)
		sandbox_row_restart_clock(row, s->now);
	sheet_set_state(s, SANDBOX_RUNNING);
	row->failure = NULL;
	row->runtime = arena_str(s->arena, slice_str(status->runtime));
	row->saves_memory = status->saves_memory;
	row->caveats = status->caveats[0] != '\0'
			       ? arena_str(s->arena, slice_str(status->caveats))
			       : NULL;
	if (status->digest[0] != '\0')
		row->template_digest =
			arena_str(s->arena, slice_str(status->digest));
}

static bool stops_it(const struct operation_row *op)
{
	return op->kind == OPERATION_PAUSE || op->kind == OPERATION_SUSPEND ||
	       op->kind == OPERATION_STOP || op->kind == OPERATION_KILL ||
	       (op->kind == OPERATION_ROLLBACK && op->incarnation == 0);
}

static void look_ahead(struct sheet *s)
{
	struct outlook *o = &s->round->outlook;
	struct sandbox_row *row = s->row;
	const struct sandbox_row before = *row;

	row->aim = row->state;
	row->passing = NULL;
	o->clear = row->state != SANDBOX_PAUSED;
	o->suspends = row->state == SANDBOX_SUSPENDED;
	for (const struct operation_row *op = s->operations; op != NULL;
	     op = op->next) {
		if (op->state > OPERATION_RUNNING)
			continue;
		verb_apply(row, op);
		o->clear &= !stops_it(op);
		o->suspends |= op->kind == OPERATION_SUSPEND;
	}
	s->row_changed |=
		row->aim != before.aim ||
		!slice_eq(slice_str(row->passing), slice_str(before.passing));
	o->aim = row->aim;
	o->clear &= row->aim == SANDBOX_RUNNING;
	o->heeds = row->heeds;
	if (row->failure != NULL && !s->keeper->ran)
		err_fill(&o->why_not,
			 s->keeper->ended ? s->keeper->status.cause.code
					  : ERR_FAILED,
			 "%s", row->failure);
	else if (sandbox_is_asleep(row->aim))
		err_fill(&o->why_not, ERR_UNAVAILABLE, "the sandbox is %s",
			 sandbox_row_state_name(row));
}

static int forget(struct sheet *s, struct err *e)
{
	int abandoned = snapshot_row_abandon(s->db, s->row->id, e);

	if (abandoned < 0)
		return -1;
	s->round->litter = abandoned > 0 || s->row->head != NULL;
	/* First, so that a crash cannot leave a pin with no row. */
	folder_unpin(s->round->server->settings->home.fd, s->row->id);
	departures_note(s->row);
	return sandbox_row_delete(s->db, s->row->id, e);
}

static int store(struct sheet *s, struct err *e)
{
	struct sandbox_row *row = s->row;

	if (s->row_changed) {
		s->round->changed = true;
		row->updated_at = s->now;
	}
	if (row->state == SANDBOX_DELETED)
		return forget(s, e);
	if (fleet_keep_tenure(s->db, &s->round->tenure, row, e) < 0)
		return -1;
	if (s->row_changed || (row->due_at > 0 && row->due_at <= s->now))
		return sandbox_row_update(s->db, row, e);
	return 0;
}

/* Whether the keeper has gone without saying what came of a save. */
static bool is_save_in_doubt(const struct sheet *s)
{
	const struct operation_row *op = turns_saving(s);

	return s->keeper->ended && op != NULL &&
	       sheet_reply(s, ORDER_TURN, op) == NULL;
}

/* Another node's sandbox is only looked at, for those who wait on it here. */
static int look_on(struct sheet *s, struct err *e)
{
	struct round *r = s->round;

	if (r->facts.unwanted && s->row->state != SANDBOX_DELETING &&
	    queue(s, OPERATION_DELETE, false, e) < 0)
		return -1;
	r->changed = true;
	r->outlook = (struct outlook){s->row->aim, .foreign = true};
	err_fill(&r->outlook.why_not, ERR_UNAVAILABLE, SANDBOX_MOVED);
	return operation_row_unfinished(s->db, r->id, s->arena, &s->operations,
					e);
}

/*
 * Its node's term is over; or the node is back in time, but its keepers were
 * killed with its server, as in a container.
 */
static void note_lost(struct sheet *s)
{
	struct keeper_facts *k = s->keeper;
	const struct holding *h = &s->round->tenure.holding;
	bool killed_unseen = h->term != NULL && k->ended && !k->ran &&
			     k->status.cause.sys == EOWNERDEAD &&
			     (s->row->state == SANDBOX_RUNNING ||
			      s->row->state == SANDBOX_PAUSED);

	if (!h->lost && !killed_unseen)
		return;
	s->round->facts.unwanted |= s->row->ephemeral;
	if (k->lost || !s->row->has_keeper)
		return;
	*k = (struct keeper_facts){k->incarnation, .watched = true,
				   .ended = true, .lost = true};
	k->status.state = RESIDENT_FAILED;
	k->status.rebooted = true;
	err_fill(&k->status.cause, ERR_FAILED, "its node was lost");
}

static int reconcile(struct db *db, void *arg, struct err *e)
{
	struct sheet *s = arg;
	struct round *r = s->round;

	s->db = db;
	if (r->facts.used_at > 0 &&
	    sandbox_row_touch(db, r->id, r->facts.used_at, e) < 0)
		return -1;
	if (sandbox_row_get(db, r->id, s->arena, &s->row, e) < 0)
		return -1;
	if (s->row == NULL)
		return 0;
	if (fleet_read_tenure(r->server, db, r->id, s->arena, &r->tenure, e) <
	    0)
		return -1;
	if (r->tenure.foreign)
		return look_on(s, e);
	if (s->keeper->incarnation != s->row->incarnation)
		*s->keeper = (struct keeper_facts){s->row->incarnation};
	note_lost(s);
	if (heed_clock(s, e) < 0 ||
	    operation_row_unfinished(db, r->id, s->arena, &s->operations, e) <
		    0)
		return -1;
	if (is_save_in_doubt(s))
		return 0;
	if (s->row->has_keeper && s->keeper->ran)
		note_start(s);
	if (s->row->has_keeper && s->keeper->ended && ending_note(s, e) < 0)
		return -1;
	if (s->row->state == SANDBOX_DELETING && !s->row->has_keeper)
		sheet_set_state(s, SANDBOX_DELETED);
	if (turns_advance(s, e) < 0)
		return -1;
	look_ahead(s);
	return store(s, e);
}

static struct reply *reply_for(struct sheet *s, const char *operation)
{
	struct reply *reply = &s->keeper->replies[ORDER_TURN];

	*reply = (struct reply){.has_come = true};
	snprintf(reply->operation, sizeof(reply->operation), "%s", operation);
	return reply;
}

/* Replies in the keeper's place, by what it has left in the store. */
static void resolve_doubt(struct sheet *s)
{
	const struct vault_access access =
		snapshots_access(s->round->server, s->row->tenant);
	const struct resident_status *status = &s->keeper->status;
	const struct operation_row *op = turns_saving(s);
	struct reply *reply = reply_for(s, op->id);
	struct snapshot_info info = {0};

	reply->failed = snapshot_stat(&access, op->snapshot, &info,
				      &reply->cause) < 0 &&
			strcmp(status->snapshot, op->snapshot) != 0;
	if (reply->failed && reply->cause.code == ERR_NOT_FOUND)
		err_fill(&reply->cause, ERR_FAILED,
			 "the sandbox ended before it was saved%s%s",
			 status->cause.text[0] != '\0' ? ": " : "",
			 status->cause.text);
	reply->saved =
		(struct resident_saved){s->row->saves_memory && !op->files_only,
					info.size_bytes, info.stored_bytes};
}

/* A snapshot holds only what its template lacks, so that must stay. */
static int prepare_save(struct sheet *s)
{
	struct order *order = &s->round->orders[ORDER_TURN];
	const struct sandbox_row *row = s->row;
	struct err e;

	if (order->save.snapshot == NULL || row->template_digest == NULL ||
	    template_pin(&s->round->server->settings->home,
			 row->template_tenant, row->template_digest,
			 order->save.snapshot, &e) == 0)
		return 0;

	struct reply *reply = reply_for(s, order->operation);
	reply->failed = true;
	reply->cause = e;
	return -1;
}

static void report(const struct sandbox_row *row)
{
	const char *trouble =
		row->state == SANDBOX_RUNNING ? row->caveats : row->failure;

	server_log(trouble != NULL ? "warning" : "info", "sandbox",
		   json_pack("{ss ss ss ss* so*}", "sandbox_id", row->id,
			     "tenant", row->tenant, "state",
			     sandbox_state_name(row->state), "runtime",
			     row->runtime, "cause",
			     trouble != NULL ? json_text(trouble) : NULL));
}

static int transact(struct sheet *s, struct round *r)
{
	*s = (struct sheet){r, &r->facts.keeper, &r->arena, .now = now_ms()};
	memset(r->orders, 0, sizeof(r->orders));
	r->outlook = (struct outlook){.aim = SANDBOX_DELETED};
	err_fill(&r->outlook.why_not, ERR_UNAVAILABLE, "the sandbox has ended");
	r->failed =
		server_transact(r->server, true, reconcile, s, &r->error) < 0;
	if (r->failed)
		return -1;
	if (s->state_changed)
		report(s->row);
	if (s->durable && server_sync(r->server, &r->error) < 0)
		server_log_error("database_not_synced", &r->error);
	return 0;
}

/* What a killed keeper has left may take a moment to go. */
static void launch(struct sheet *s)
{
	struct round *r = s->round;
	struct err e;

	s->source.term = r->tenure.holding.term;
	if (launch_keeper(r->server, s->row, &s->source, &r->launch, &e) == 0)
		return;
	r->postponed = e.code == ERR_UNAVAILABLE &&
		       s->now - s->starting->started_at < LEFTOVERS_MS;
	if (r->postponed)
		return;
	s->keeper->status.state = RESIDENT_FAILED;
	s->keeper->status.cause = e;
	s->keeper->ended = true;
}

void round_run(struct round *r)
{
	struct keeper_facts *k = &r->facts.keeper;
	struct sheet s;

	if (k->ended && k->status.cause.sys == EOWNERDEAD)
		resident_sweep(r->server->settings->home.fd,
			       sandboxes_folder_id(r->id));
	if (transact(&s, r) < 0)
		return;
	while (s.row != NULL && !r->tenure.foreign &&
	       (is_save_in_doubt(&s) || prepare_save(&s) < 0)) {
		if (k->ended)
			resolve_doubt(&s);
		if (transact(&s, r) < 0)
			return;
	}
	r->operations = s.operations;
	if (r->tenure.foreign)
		folder_unpin(r->server->settings->home.fd, r->id);
	if (s.row == NULL || r->tenure.foreign) {
		r->stop = true;
		r->settled = k->ended || !k->watched;
		return;
	}
	r->settled = !s.row->has_keeper;
	if (s.row->has_keeper && !k->watched && pool_holds(r->server, r->id)) {
		r->pooled = s.row;
		r->postponed = true;
	} else if (s.starting != NULL && !r->stop && !k->watched) {
		launch(&s);
	}
}
