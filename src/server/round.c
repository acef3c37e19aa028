#include "server/round.h"

#include <errno.h>

#include "server/launch.h"
#include "server/log.h"
#include "server/sandboxes.h"

#define ENDED_KEPT_MS (INT64_C(1000) * 86400)

struct sheet {
	struct round *round;
	struct db *db;
	struct sandbox_row *row;
	bool row_changed;
	int64_t now;
};

static void set_state(struct sheet *s, enum sandbox_state state)
{
	s->row_changed |= s->row->state != state;
	s->row->state = state;
}

static bool is_asked(const struct operation_row *ops, enum operation_kind kind)
{
	while (ops != NULL && ops->kind != kind)
		ops = ops->next;
	return ops != NULL;
}

static void note_facts(struct sheet *s, const struct operation_row *ops)
{
	const struct facts *f = &s->round->facts;
	struct sandbox_row *row = s->row;

	if (f->ran && row->state == SANDBOX_CREATING) {
		set_state(s, SANDBOX_RUNNING);
		row->runtime = f->status.runtime;
		if (f->status.caveats[0] != '\0')
			row->caveats = f->status.caveats;
		if (f->status.digest[0] != '\0')
			row->template_digest = f->status.digest;
	}
	if (f->ended && row->state == SANDBOX_DELETING) {
		set_state(s, SANDBOX_DELETED);
	} else if (f->ended && row->state <= SANDBOX_RUNNING) {
		bool failed = f->status.state == RESIDENT_FAILED &&
			      !is_asked(ops, OPERATION_KILL);

		set_state(s, failed ? SANDBOX_FAILED : SANDBOX_STOPPED);
		row->failure = failed ? f->status.cause.text : NULL;
		if (row->expires_at == 0 ||
		    row->expires_at > s->now + ENDED_KEPT_MS)
			row->expires_at = s->now + ENDED_KEPT_MS;
	}
	if (row->state != SANDBOX_CREATING)
		row->env = NULL;
}

static enum operation_state fail(struct operation_row *op, const struct err *e)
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

	op->error_code =
		codes[e->code < ARRAY_LEN(codes) ? e->code : ERR_FAILED];
	op->error = e->text;
	return OPERATION_FAILED;
}

static enum operation_state judge_update(struct sheet *s,
					 struct operation_row *op)
{
	struct round *r = s->round;
	struct sandbox_row wanted = {0};

	if (op->argument == NULL)
		return OPERATION_SUCCEEDED;
	sandboxes_read_update(op, &r->arena, &wanted);
	if (strcmp(r->facts.update.operation, op->id) == 0) {
		if (r->facts.update.failed)
			return fail(op, &r->facts.update.cause);
		s->row->policy = wanted.policy;
		s->row->effective_policy = wanted.effective_policy;
		s->row_changed = true;
		return OPERATION_SUCCEEDED;
	}
	if (s->row->state > SANDBOX_RUNNING)
		return OPERATION_CANCELED;
	if (!r->facts.ran || r->operation != NULL)
		return op->state;
	r->operation = op->id;
	r->policy = launch_policy(&wanted);
	return OPERATION_RUNNING;
}

static enum operation_state judge(struct sheet *s, struct operation_row *op)
{
	const struct facts *f = &s->round->facts;

	switch (op->kind) {
	case OPERATION_CREATE:
		if (f->ran)
			return OPERATION_SUCCEEDED;
		if (s->row->state == SANDBOX_FAILED)
			return fail(op, &f->status.cause);
		return s->row->state == SANDBOX_CREATING ? OPERATION_RUNNING
							 : OPERATION_CANCELED;
	case OPERATION_UPDATE:
		return judge_update(s, op);
	case OPERATION_KILL:
	case OPERATION_DELETE:
		s->round->stop = true;
		if (f->ended)
			return OPERATION_SUCCEEDED;
		break;
	default:
		break;
	}
	return OPERATION_RUNNING;
}

static int advance(struct sheet *s, struct operation_row *op, struct err *e)
{
	enum operation_state state = judge(s, op);

	if (state == op->state)
		return 0;
	op->state = state;
	op->outcome = s->row->state;
	if (op->started_at == 0)
		op->started_at = s->now;
	if (state > OPERATION_RUNNING)
		op->completed_at = s->now;
	s->round->changed = true;
	return operation_row_update(s->db, op, e);
}

static bool is_to_go(const struct sandbox_row *row, const struct facts *f)
{
	bool expired = row->expires_at > 0 && row->expires_at <= f->unused_at;

	return row->state != SANDBOX_DELETING && (f->unwanted || expired);
}

static int reconcile(struct db *db, void *arg, struct err *e)
{
	struct sheet *s = arg;
	struct round *r = s->round;
	struct operation_row *ops = NULL;

	s->db = db;
	if (r->facts.used_at > 0 &&
	    sandbox_row_touch(db, r->id, r->facts.used_at, e) < 0)
		return -1;
	if (sandbox_row_get(db, r->id, &r->arena, &s->row, e) < 0)
		return -1;
	if (s->row == NULL)
		return 0;
	if (is_to_go(s->row, &r->facts) &&
	    sandboxes_queue(db, s->row, OPERATION_DELETE, NULL, &r->arena, &ops,
			    e) < 0)
		return -1;
	if (operation_row_unfinished(db, r->id, &r->arena, &ops, e) < 0)
		return -1;
	note_facts(s, ops);
	for (; ops != NULL; ops = ops->next)
		if (advance(s, ops, e) < 0)
			return -1;
	if (!s->row_changed)
		return 0;
	r->changed = true;
	s->row->updated_at = s->now;
	if (s->row->state != SANDBOX_DELETED)
		return sandbox_row_update(db, s->row, e);
	/* First, so that a crash cannot leave a pin with no row. */
	folder_unpin(r->server->settings->home.fd, r->id);
	return sandbox_row_delete(db, r->id, e);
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

void round_run(struct round *r)
{
	struct sheet s = {.round = r, .now = now_ms()};
	struct facts *f = &r->facts;
	char folder[SANDBOX_ID_LEN + 1];

	if (f->ended && f->status.cause.sys == EOWNERDEAD &&
	    folder_id_of(r->id, folder))
		resident_sweep(r->server->settings->home.fd, folder);
	r->failed =
		server_transact(r->server, true, reconcile, &s, &r->error) < 0;
	if (r->failed)
		return;
	if (s.row == NULL) {
		r->stop = true;
		r->settled = f->ended || !f->watched;
		return;
	}
	if (s.row_changed)
		report(s.row);
	r->settled = f->ended;
	if (s.row->state == SANDBOX_CREATING && !r->stop && !f->watched &&
	    launch_keeper(r->server, s.row, &r->launch, &f->status.cause) < 0) {
		f->status.state = RESIDENT_FAILED;
		f->ended = true;
	}
}
