/*
 * A sandbox's operations take turns, but for a change of policy, which waits
 * for none, and a kill or a delete, which cancels those before it. Each is
 * judged anew in every round, from the row and from what the keeper has
 * replied, so a new server needs no more than the old one wrote down.
 */
#include "base/mem.h"
#include "server/lasting/sheet.h"
#include "server/lasting/snapshots.h"
#include "server/lasting/verbs.h"
#include "server/sandboxes.h"

#define RETRY_MS 60000 /* for a sleep that was due, and has failed */

struct turn {
	struct sheet *sheet;
	struct operation_row *op;
	struct snapshot_row
		*snapshot; /* op's, or for a start the head; or NULL */
	bool doomed;	   /* a kill or a delete follows */
};

static enum operation_state fail_as(struct turn *t, const char *code,
				    const char *text)
{
	t->op->error_code = code;
	t->op->error = arena_str(t->sheet->arena, slice_str(text));
	return OPERATION_FAILED;
}

static enum operation_state fail(struct turn *t, const struct err *e)
{
	static const char *const codes[] = {
		[ERR_FAILED] = "runtime_failure",
		[ERR_INVALID] = "invalid_request",
		[ERR_NOT_FOUND] = "not_found",
		[ERR_DENIED] = "forbidden",
		[ERR_LIMIT] = "capacity_unavailable",
		[ERR_TIMEOUT] = "runtime_failure",
		[ERR_UNAVAILABLE] = "service_unavailable",
	};

	return fail_as(t,
		       codes[e->code < ARRAY_LEN(codes) ? e->code : ERR_FAILED],
		       e->text);
}

/* The sandbox is not in the state that was foreseen when this was asked. */
static enum operation_state overtaken(struct turn *t)
{
	const struct sandbox_row *row = t->sheet->row;
	AUTO(freep)
	char *text = xasprintf("the sandbox is %s%s%s",
			       sandbox_state_name(row->state),
			       row->failure != NULL ? ": " : "",
			       row->failure != NULL ? row->failure : "");

	return t->doomed ? OPERATION_CANCELED : fail_as(t, "conflict", text);
}

/* Has the order given, unless it has been, or the keeper cannot take it yet. */
static enum operation_state order(struct turn *t, enum order_kind kind,
				  struct order what)
{
	struct sheet *s = t->sheet;

	what.operation = t->op->id;
	if (s->keeper->ran &&
	    strcmp(s->keeper->replies[kind].operation, what.operation) != 0)
		s->round->orders[kind] = what;
	return OPERATION_RUNNING;
}

static enum operation_state judge_update(struct turn *t)
{
	struct sheet *s = t->sheet;
	const struct reply *reply = sheet_reply(s, ORDER_POLICY, t->op);
	const struct operation_row *saving = turns_saving(s);
	struct sandbox_row wanted = {0};

	sandboxes_read_update(t->op, s->arena, &wanted);
	if (s->row->state >= SANDBOX_DELETING && reply == NULL)
		return OPERATION_CANCELED;
	if (reply == NULL && s->row->has_keeper)
		return order(t, ORDER_POLICY,
			     (struct order){.policy = launch_policy(&wanted)});
	if (reply != NULL && reply->failed &&
	    reply->cause.code != ERR_UNAVAILABLE)
		return fail(t, &reply->cause);
	/* A keeper that is saving may be leaving, and the next will have it. */
	if (reply != NULL && reply->failed && s->row->has_keeper)
		return saving != NULL ? OPERATION_RUNNING
				      : fail(t, &reply->cause);
	s->row->policy = wanted.policy;
	s->row->effective_policy = wanted.effective_policy;
	s->row_changed = s->durable = true;
	return OPERATION_SUCCEEDED;
}

/* Or else what was due would be tried again at once, for ever. */
static enum operation_state fail_to_sleep(struct turn *t, const struct err *e)
{
	struct sheet *s = t->sheet;

	s->row->used_at = s->now;
	if (s->row->deadline_at > 0 && s->row->deadline_at <= s->now)
		s->row->deadline_at = s->now + RETRY_MS;
	s->row_changed = true;
	return fail(t, e);
}

static enum operation_state judge_freeze(struct turn *t, enum sandbox_state to)
{
	const struct reply *reply = sheet_reply(t->sheet, ORDER_TURN, t->op);

	if (t->sheet->row->state == to)
		return OPERATION_SUCCEEDED;
	if (reply == NULL)
		return order(t, ORDER_TURN,
			     (struct order){.frozen = to == SANDBOX_PAUSED});
	if (reply->failed)
		return fail_to_sleep(t, &reply->cause);
	sheet_set_state(t->sheet, to);
	return OPERATION_SUCCEEDED;
}

static bool ends_it(const struct operation_row *op)
{
	return op->kind == OPERATION_SUSPEND || op->kind == OPERATION_STOP;
}

static bool saves_it(const struct operation_row *op)
{
	return ends_it(op) || op->kind == OPERATION_CHECKPOINT ||
	       op->kind == OPERATION_FORK;
}

const struct operation_row *turns_saving(const struct sheet *s)
{
	const struct operation_row *op = s->operations;

	while (op != NULL && !(op->state == OPERATION_RUNNING && saves_it(op)))
		op = op->next;
	return op;
}

static void set_head(struct sheet *s, const char *snapshot, bool files_only)
{
	s->row->head = snapshot;
	s->row->head_files_only = files_only;
	s->row_changed = s->durable = true;
}

static enum operation_state put_to_rest(struct turn *t)
{
	struct sheet *s = t->sheet;
	struct sandbox_row *row = s->row;
	bool suspends = t->op->kind == OPERATION_SUSPEND;

	if (row->state >= SANDBOX_DELETING)
		return OPERATION_SUCCEEDED;
	set_head(s, row->head, row->head_files_only || t->op->files_only);
	sheet_set_state(s, suspends ? SANDBOX_SUSPENDED : SANDBOX_STOPPED);
	/* Its caller may not have looked since, and a drain suspends unasked.
	 */
	if (t->snapshot == NULL ||
	    (suspends &&
	     slice_eq(slice_str(row->loss_reason), S(LOSS_OF_NODE))))
		return OPERATION_SUCCEEDED;
	row->loss_reason = row->loss = NULL;
	if (suspends && row->head_files_only) {
		row->loss_reason = "files_only";
		row->loss =
			row->saves_memory
				? "it was suspended without its memory: its files were kept, and its processes ended"
				: "its runtime cannot save memory: the suspend kept its files, and ended its processes";
	}
	return OPERATION_SUCCEEDED;
}

static enum operation_state judge_save(struct turn *t)
{
	struct sheet *s = t->sheet;
	struct operation_row *op = t->op;
	const struct reply *reply = sheet_reply(s, ORDER_TURN, op);
	const struct resident_save save = {op->snapshot, s->row->head,
					   !op->files_only, ends_it(op)};

	if (t->snapshot == NULL && s->was_lost)
		return fail_as(t, "runtime_failure",
			       "its node was lost before it was saved");
	/* One that is at rest has been saved already. */
	if (t->snapshot == NULL)
		return ends_it(op) ? put_to_rest(t) : overtaken(t);
	if (t->snapshot->state == SNAPSHOT_READY)
		return OPERATION_SUCCEEDED;
	if (reply == NULL)
		return s->row->has_keeper ? order(t, ORDER_TURN,
						  (struct order){.save = save})
					  : overtaken(t);
	if (reply->failed && t->doomed)
		return OPERATION_CANCELED;
	if (reply->failed)
		return (ends_it(op) ? fail_to_sleep : fail)(t, &reply->cause);
	if (ends_it(op) && s->row->has_keeper)
		return OPERATION_RUNNING;
	snapshots_complete(t->snapshot, s->row, &reply->saved);
	set_head(s, op->snapshot, !reply->saved.full);
	return ends_it(op) ? put_to_rest(t) : OPERATION_SUCCEEDED;
}

static enum operation_state fail_to_start(struct turn *t, const struct err *e)
{
	struct sheet *s = t->sheet;

	if (t->doomed)
		return OPERATION_CANCELED;
	if (s->row->state == SANDBOX_CREATING)
		ending_settle(s, e->text);
	/* Any other stays as it was, and may be tried again. */
	s->row->failure = arena_str(s->arena, slice_str(e->text));
	s->row_changed = true;
	return fail(t, e);
}

static enum operation_state await_start(struct turn *t)
{
	struct sheet *s = t->sheet;
	const struct snapshot_row *from = t->snapshot;

	s->starting = t->op;
	if (from != NULL)
		s->source = (struct launch_source){
			from, t->op->files_only || from->files_only ||
				      (t->op->snapshot == NULL &&
				       s->row->head_files_only)};
	return OPERATION_RUNNING;
}

static enum operation_state begin_start(struct turn *t)
{
	struct sheet *s = t->sheet;
	const struct snapshot_row *from = t->snapshot;
	struct err e;

	if (t->doomed)
		return OPERATION_CANCELED;
	if (s->round->tenure.draining && !s->row->ephemeral)
		return OPERATION_RUNNING; /* the next holder will start it */
	if (from != NULL && from->state == SNAPSHOT_CREATING)
		return OPERATION_RUNNING; /* its parent's round will have us
					     reviewed */
	if (from != NULL && from->state == SNAPSHOT_FAILED) {
		err_fill(&e, ERR_FAILED, "snapshot %s failed: %s", from->id,
			 from->failure);
		set_head(s, NULL, false);
		return fail_to_start(t, &e);
	}
	t->op->incarnation = ++s->row->incarnation;
	*s->keeper = (struct keeper_facts){s->row->incarnation};
	s->row->has_keeper = s->row_changed = true;
	return await_start(t);
}

static enum operation_state judge_start(struct turn *t)
{
	struct sheet *s = t->sheet;
	const struct resident_status *status = &s->keeper->status;
	struct operation_row *op = t->op;

	if (op->incarnation == 0)
		return s->row->has_keeper ? judge_freeze(t, SANDBOX_RUNNING)
					  : begin_start(t);
	if (s->keeper->ran) {
		if (op->snapshot != NULL)
			set_head(s, op->snapshot, false);
		s->row->head_files_only |= op->files_only;
		return OPERATION_SUCCEEDED;
	}
	if (s->row->has_keeper)
		return await_start(t);
	return status->rebooted ? begin_start(t)
				: fail_to_start(t, &status->cause);
}

/*
 * The head moves last, so that one which will not start leaves the one before.
 */
static enum operation_state judge_rollback(struct turn *t)
{
	struct sheet *s = t->sheet;
	enum operation_state state = OPERATION_SUCCEEDED;

	if (t->op->incarnation == 0 && s->row->has_keeper) {
		s->round->stop = true;
		return OPERATION_RUNNING;
	}
	if (t->op->incarnation == 0 && t->doomed)
		return OPERATION_CANCELED;
	if (t->op->restarts) {
		state = judge_start(t);
	} else {
		set_head(s, t->op->snapshot, t->op->files_only);
		ending_settle(s, NULL);
	}
	if (state == OPERATION_SUCCEEDED)
		s->row->loss_reason = s->row->loss = NULL;
	return state;
}

static enum operation_state judge_kill(struct turn *t)
{
	struct sheet *s = t->sheet;

	if (s->row->has_keeper) {
		s->round->stop = true;
		return OPERATION_RUNNING;
	}
	if (s->row->state < SANDBOX_STOPPED)
		ending_settle(s, NULL);
	return OPERATION_SUCCEEDED;
}

static enum operation_state judge(struct turn *t)
{
	const struct operation_row *op = t->op;
	bool begun = op->state == OPERATION_RUNNING;

	if (op->kind == OPERATION_KILL || op->kind == OPERATION_DELETE)
		return judge_kill(t);
	if (!verb_takes_turns(op->kind))
		return op->argument != NULL ? judge_update(t)
					    : OPERATION_SUCCEEDED;
	if (!begun && t->doomed)
		return OPERATION_CANCELED;
	if (saves_it(op) && begun)
		return judge_save(t);
	if (op->incarnation == 0 &&
	    !verb_is_allowed(op->kind, t->sheet->row->state))
		return overtaken(t);
	if (saves_it(op))
		return judge_save(t);
	if (op->kind == OPERATION_PAUSE)
		return judge_freeze(t, SANDBOX_PAUSED);
	return op->kind == OPERATION_ROLLBACK ? judge_rollback(t)
					      : judge_start(t);
}

/* A save that no caller has described gets its snapshot when its turn comes. */
static int find_snapshot(struct turn *t, struct err *e)
{
	struct sheet *s = t->sheet;
	struct operation_row *op = t->op;
	const char *id = op->snapshot != NULL || saves_it(op) ? op->snapshot
							      : s->row->head;
	struct snapshot_row wish = {.tier = ends_it(op) ? TIER_RESUME
							: TIER_PERIODIC,
				    .files_only = op->files_only};

	if (id != NULL)
		return snapshot_row_get(s->db, id, s->arena, &t->snapshot, e);
	if (!saves_it(op) || !s->row->has_keeper || t->doomed)
		return 0;
	if (snapshots_add(s->db, s->row, &wish, s->arena, &t->snapshot, e) < 0)
		return -1;
	op->snapshot = t->snapshot->id;
	return 0;
}

static int close_snapshot(struct turn *t, struct err *e)
{
	struct sheet *s = t->sheet;
	struct snapshot_row *snapshot = t->snapshot;
	struct sandbox_row **last = &s->round->forks;

	if (snapshot->state == SNAPSHOT_CREATING)
		snapshots_fail(snapshot,
			       t->op->error != NULL
				       ? t->op->error
				       : "its operation was canceled");
	if (snapshot_row_update(s->db, snapshot, e) < 0 ||
	    snapshots_thin(s->db, s->row, s->now, e) < 0)
		return -1;
	while (*last != NULL)
		last = &(*last)->next;
	return t->op->kind == OPERATION_FORK
		       ? sandbox_row_of_head(s->db, snapshot->id, s->arena,
					     last, e)
		       : 0;
}

static int advance(struct turn *t, struct err *e)
{
	struct sheet *s = t->sheet;
	struct operation_row *op = t->op;
	const struct operation_row before = *op;

	if (verb_takes_turns(op->kind) && find_snapshot(t, e) < 0)
		return -1;
	op->state = judge(t);
	if (op->state == before.state && op->incarnation == before.incarnation)
		return 0;
	op->outcome = s->row->state;
	if (op->started_at == 0)
		op->started_at = s->now;
	if (op->state > OPERATION_RUNNING)
		op->completed_at = s->now;
	s->round->changed = true;
	s->durable |= saves_it(op);
	if (saves_it(op) && t->snapshot != NULL && op->completed_at > 0 &&
	    close_snapshot(t, e) < 0)
		return -1;
	return operation_row_update(s->db, op, e);
}

static bool is_doomed(const struct operation_row *op)
{
	while ((op = op->next) != NULL)
		if (op->kind == OPERATION_KILL || op->kind == OPERATION_DELETE)
			return true;
	return false;
}

/* In order, of those that take turns or of those that do not. */
static int advance_lane(struct sheet *s, bool takes_turns, struct err *e)
{
	bool taken = false;

	for (struct operation_row *op = s->operations; op != NULL;
	     op = op->next) {
		struct turn t = {s, op, .doomed = is_doomed(op)};
		bool overtakes =
			takes_turns ? t.doomed || op->kind == OPERATION_KILL ||
					      op->kind == OPERATION_DELETE
				    : op->argument == NULL;

		if (verb_takes_turns(op->kind) != takes_turns ||
		    (taken && !overtakes))
			continue;
		if (advance(&t, e) < 0)
			return -1;
		taken |= op->state <= OPERATION_RUNNING;
	}
	return 0;
}

int turns_advance(struct sheet *s, struct err *e)
{
	/* Policies first, so that a keeper is started with the newest. */
	return advance_lane(s, false, e) < 0 ? -1 : advance_lane(s, true, e);
}
