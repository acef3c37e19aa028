#include "store/sandboxes.h"

#include "store/tables.h"

/* States and kinds are stored as the numbers of their enums. */
const char sandbox_tables_1[] =
	"CREATE TABLE sandboxes ("
	" id TEXT PRIMARY KEY, operations BIGINT NOT NULL DEFAULT 0,"
	" repoliced INTEGER NOT NULL DEFAULT 0,"
	" tenant TEXT NOT NULL, key_id TEXT, name TEXT,"
	" state INTEGER NOT NULL, failure TEXT, caveats TEXT,"
	" template TEXT, template_source TEXT, template_tenant TEXT,"
	" template_digest TEXT, runtime TEXT,"
	" vcpu BIGINT, memory_mib BIGINT, disk_mib BIGINT,"
	" webhook_url TEXT, webhook_trusted INTEGER, ephemeral INTEGER,"
	" idle_ms BIGINT, idle_action TEXT, expires_at BIGINT,"
	" created_at BIGINT, updated_at BIGINT,"
	" metadata TEXT, profiles TEXT, actions TEXT, env TEXT,"
	" policy TEXT, effective_policy TEXT);"
	"CREATE INDEX sandboxes_of_tenant ON sandboxes (tenant, id);"
	"CREATE INDEX sandboxes_expiring ON sandboxes (expires_at)"
	" WHERE expires_at > 0;"
	/* A running sum, so that a create costs the same however many there
	   are. */
	"CREATE TABLE sandbox_usage ("
	" tenant TEXT PRIMARY KEY, count BIGINT, ended BIGINT,"
	" vcpu BIGINT, memory_mib BIGINT, disk_mib BIGINT);"
	"CREATE TABLE operations ("
	" serial INTEGER PRIMARY KEY,"
	" id TEXT NOT NULL UNIQUE,"
	" tenant TEXT NOT NULL, sandbox_id TEXT NOT NULL,"
	" number BIGINT NOT NULL,"
	" kind INTEGER NOT NULL, state INTEGER NOT NULL,"
	" error_code TEXT, error TEXT, outcome INTEGER,"
	" created_at BIGINT, started_at BIGINT, completed_at BIGINT,"
	" argument TEXT);"
	"CREATE INDEX operations_of_sandbox ON operations (sandbox_id, number);";

#define SANDBOX_COLUMNS                                                         \
	"id, tenant, key_id, name, state, failure, template, template_source,"  \
	" template_tenant, template_digest, runtime, vcpu, memory_mib,"         \
	" disk_mib, webhook_url, webhook_trusted, ephemeral, idle_ms,"          \
	" idle_action, expires_at, created_at, updated_at, metadata, profiles," \
	" actions"
#define SELECT_SANDBOX                                                         \
	"SELECT repoliced, caveats, " SANDBOX_COLUMNS                          \
	", env, policy, effective_policy"                                      \
	" FROM sandboxes "
#define SELECT_SUMMARY                                                         \
	"SELECT repoliced, caveats, " SANDBOX_COLUMNS                          \
	", NULL, NULL, NULL FROM sandboxes "

#define OPERATION_COLUMNS                                                      \
	"id, tenant, sandbox_id, kind, state, error_code, error, outcome,"     \
	" created_at, started_at, completed_at"

_Static_assert(SANDBOX_STOPPED == 4 && SANDBOX_FAILED == 5 &&
		       SANDBOX_DELETING == 6 && OPERATION_SUCCEEDED == 2,
	       "stored, and in the statements below");

static const char *name_of(const char *const *names, size_t count, size_t n)
{
	return n < count ? names[n] : "unknown";
}

const char *sandbox_state_name(enum sandbox_state state)
{
	static const char *const names[] = {"creating", "running", "paused", "suspended", "stopped",
					    "failed",	"deleting", "deleted"};

	return name_of(names, ARRAY_LEN(names), state);
}

const char *operation_kind_name(enum operation_kind kind)
{
	static const char *const names[] = {"create_sandbox", "update_sandbox",
					    "kill_sandbox", "delete_sandbox"};

	return name_of(names, ARRAY_LEN(names), kind);
}

const char *operation_state_name(enum operation_state state)
{
	static const char *const names[] = {"queued", "running", "succeeded",
					    "failed", "canceled"};

	return name_of(names, ARRAY_LEN(names), state);
}

/* Adds what a sandbox uses, as it is stored now, to its tenant's sum; or takes
 * it off. */
static int count_usage(struct db *db, const char *id, int sign, struct err *e)
{
	const struct db_statement *st = DB_SQL(
		"INSERT INTO sandbox_usage"
		" SELECT tenant, live, ended, live * vcpu, live * memory_mib,"
		" live * disk_mib FROM (SELECT tenant, vcpu, memory_mib, disk_mib,"
		"  CASE WHEN state < 2 THEN $2 ELSE 0 END AS live,"
		"  CASE WHEN state IN (4, 5) THEN $2 ELSE 0 END AS ended"
		"  FROM sandboxes WHERE id = $1) AS one WHERE true"
		" ON CONFLICT (tenant) DO UPDATE SET"
		" count = sandbox_usage.count + excluded.count,"
		" ended = sandbox_usage.ended + excluded.ended,"
		" vcpu = sandbox_usage.vcpu + excluded.vcpu,"
		" memory_mib = sandbox_usage.memory_mib + excluded.memory_mib,"
		" disk_mib = sandbox_usage.disk_mib + excluded.disk_mib",
		DB_TEXT(id), DB_INT(sign));

	return db_apply(db, st, e);
}

int sandbox_usage(struct db *db, const char *tenant, struct sandbox_usage *out,
		  struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL("SELECT count, vcpu, memory_mib, disk_mib, ended"
			     " FROM sandbox_usage WHERE tenant = $1",
			     DB_TEXT(tenant)),
		      &arena, &r, e) < 0)
		return -1;
	*out = (struct sandbox_usage){0};
	if (r != NULL)
		*out = (struct sandbox_usage){r->at[0].number, r->at[1].number,
					      r->at[2].number, r->at[3].number,
					      r->at[4].number};
	return 0;
}

int sandbox_row_insert(struct db *db, const struct sandbox_row *r,
		       struct err *e)
{
	if (db_change(
		    db,
		    DB_SQL("INSERT INTO sandboxes (" SANDBOX_COLUMNS
			   ", env, policy, effective_policy)"
			   " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11,"
			   " $12, $13, $14, $15, $16, $17, $18, $19, $20, $21,"
			   " $22, $23, $24, $25, $26, $27, $28)",
			   DB_TEXT(r->id), DB_TEXT(r->tenant),
			   DB_TEXT(r->key_id), DB_TEXT(r->name),
			   DB_INT(r->state), DB_TEXT(r->failure),
			   DB_TEXT(r->template), DB_TEXT(r->template_source),
			   DB_TEXT(r->template_tenant),
			   DB_TEXT(r->template_digest), DB_TEXT(r->runtime),
			   DB_INT(r->vcpu), DB_INT(r->memory_mib),
			   DB_INT(r->disk_mib), DB_TEXT(r->webhook_url),
			   DB_INT(r->webhook_trusted), DB_INT(r->ephemeral),
			   DB_INT(r->idle_ms), DB_TEXT(r->idle_action),
			   DB_INT(r->expires_at), DB_INT(r->created_at),
			   DB_INT(r->updated_at), DB_TEXT(r->metadata),
			   DB_TEXT(r->profiles), DB_TEXT(r->actions),
			   DB_TEXT(r->env), DB_TEXT(r->policy),
			   DB_TEXT(r->effective_policy)),
		    e) < 0)
		return -1;
	return count_usage(db, r->id, 1, e);
}

int sandbox_row_update(struct db *db, const struct sandbox_row *r,
		       struct err *e)
{
	if (count_usage(db, r->id, -1, e) < 0 ||
	    db_change(
		    db,
		    DB_SQL("UPDATE sandboxes SET state = $2, failure = $3,"
			   " template_digest = $4, runtime = $5, idle_ms = $6,"
			   " idle_action = $7, expires_at = $8, updated_at = $9,"
			   " metadata = $10, env = $11, policy = $12,"
			   " effective_policy = $13, repoliced = $14,"
			   " caveats = $15 WHERE id = $1",
			   DB_TEXT(r->id), DB_INT(r->state),
			   DB_TEXT(r->failure), DB_TEXT(r->template_digest),
			   DB_TEXT(r->runtime), DB_INT(r->idle_ms),
			   DB_TEXT(r->idle_action), DB_INT(r->expires_at),
			   DB_INT(r->updated_at), DB_TEXT(r->metadata),
			   DB_TEXT(r->env), DB_TEXT(r->policy),
			   DB_TEXT(r->effective_policy), DB_INT(r->repoliced),
			   DB_TEXT(r->caveats)),
		    e) < 0)
		return -1;
	return count_usage(db, r->id, 1, e);
}

int sandbox_row_delete(struct db *db, const char *id, struct err *e)
{
	if (count_usage(db, id, -1, e) < 0 ||
	    db_change(
		    db,
		    DB_SQL("DELETE FROM sandboxes WHERE id = $1", DB_TEXT(id)),
		    e) < 0)
		return -1;
	return 0;
}

static void read_sandbox(const struct db_value *v, struct sandbox_row *r)
{
	r->repoliced = v++->number != 0;
	r->caveats = v++->text;
	r->id = v++->text;
	r->tenant = v++->text;
	r->key_id = v++->text;
	r->name = v++->text;
	r->state = (enum sandbox_state)v++->number;
	r->failure = v++->text;
	r->template = v++->text;
	r->template_source = v++->text;
	r->template_tenant = v++->text;
	r->template_digest = v++->text;
	r->runtime = v++->text;
	r->vcpu = v++->number;
	r->memory_mib = v++->number;
	r->disk_mib = v++->number;
	r->webhook_url = v++->text;
	r->webhook_trusted = v++->number != 0;
	r->ephemeral = v++->number != 0;
	r->idle_ms = v++->number;
	r->idle_action = v++->text;
	r->expires_at = v++->number;
	r->created_at = v++->number;
	r->updated_at = v++->number;
	r->metadata = v++->text;
	r->profiles = v++->text;
	r->actions = v++->text;
	r->env = v++->text;
	r->policy = v++->text;
	r->effective_policy = v->text;
}

static int select_sandboxes(struct db *db, const struct db_statement *st,
			    struct arena *a, struct sandbox_row **out,
			    struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(db, st, a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		read_sandbox(rows->at, *out);
	}
	return 0;
}

int sandbox_row_get(struct db *db, const char *id, struct arena *a,
		    struct sandbox_row **out, struct err *e)
{
	return select_sandboxes(
		db, DB_SQL(SELECT_SANDBOX "WHERE id = $1", DB_TEXT(id)), a, out,
		e);
}

int sandbox_row_list(struct db *db, const char *tenant, const char *below,
		     size_t most, struct arena *a, struct sandbox_row **out,
		     struct err *e)
{
	return select_sandboxes(
		db,
		DB_SQL(SELECT_SUMMARY "WHERE tenant = $1 AND id < $2"
				      " ORDER BY id DESC LIMIT $3",
		       DB_TEXT(tenant), DB_TEXT(below), DB_INT(most)),
		a, out, e);
}

int sandbox_row_all(struct db *db, struct arena *a, struct sandbox_row **out,
		    struct err *e)
{
	return select_sandboxes(db, DB_SQL(SELECT_SUMMARY), a, out, e);
}

int sandbox_row_expired(struct db *db, int64_t now, struct arena *a,
			struct sandbox_row **out, struct err *e)
{
	return select_sandboxes(
		db,
		DB_SQL(SELECT_SUMMARY
		       "WHERE expires_at > 0 AND expires_at <= $1 LIMIT 100",
		       DB_INT(now)),
		a, out, e);
}

int sandbox_row_touch(struct db *db, const char *id, int64_t now, struct err *e)
{
	return db_apply(db,
			DB_SQL("UPDATE sandboxes SET expires_at = $2 + idle_ms"
			       " WHERE id = $1 AND state < 2 AND expires_at > 0"
			       " AND expires_at < $2 + idle_ms",
			       DB_TEXT(id), DB_INT(now)),
			e);
}

int operation_row_insert(struct db *db, const struct operation_row *r,
			 struct err *e)
{
	if (db_apply(db,
		     DB_SQL("UPDATE sandboxes SET operations = operations + 1"
			    " WHERE id = $1",
			    DB_TEXT(r->sandbox_id)),
		     e) < 0)
		return -1;
	return db_apply(
		db,
		DB_SQL("INSERT INTO operations (number, " OPERATION_COLUMNS
		       ", argument)"
		       " SELECT operations, $1, $2, id, $4, $5, NULL, NULL,"
		       " 0, $6, $7, 0, $8 FROM sandboxes WHERE id = $3",
		       DB_TEXT(r->id), DB_TEXT(r->tenant),
		       DB_TEXT(r->sandbox_id), DB_INT(r->kind),
		       DB_INT(r->state), DB_INT(r->created_at),
		       DB_INT(r->started_at), DB_TEXT(r->argument)),
		e);
}

int operation_row_update(struct db *db, const struct operation_row *r,
			 struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE operations SET state = $2, error_code = $3,"
		       " error = $4, outcome = $5, started_at = $6,"
		       " completed_at = $7,"
		       " argument = CASE WHEN $2 < 2 THEN argument END WHERE id = $1",
		       DB_TEXT(r->id), DB_INT(r->state), DB_TEXT(r->error_code),
		       DB_TEXT(r->error), DB_INT(r->outcome),
		       DB_INT(r->started_at), DB_INT(r->completed_at)),
		e);
}

static void read_operation(const struct db_value *v, struct operation_row *r)
{
	r->number = v++->number;
	r->id = v++->text;
	r->tenant = v++->text;
	r->sandbox_id = v++->text;
	r->kind = (enum operation_kind)v++->number;
	r->state = (enum operation_state)v++->number;
	r->error_code = v++->text;
	r->error = v++->text;
	r->outcome = (enum sandbox_state)v++->number;
	r->created_at = v++->number;
	r->started_at = v++->number;
	r->completed_at = v++->number;
	r->argument = v->text;
}

static int select_operations(struct db *db, const struct db_statement *st,
			     struct arena *a, struct operation_row **out,
			     struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(db, st, a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		read_operation(rows->at, *out);
	}
	return 0;
}

int operation_row_get(struct db *db, const char *id, struct arena *a,
		      struct operation_row **out, struct err *e)
{
	return select_operations(db,
				 DB_SQL("SELECT number, " OPERATION_COLUMNS
					", NULL FROM operations WHERE id = $1",
					DB_TEXT(id)),
				 a, out, e);
}

int operation_row_unfinished(struct db *db, const char *sandbox_id,
			     struct arena *a, struct operation_row **out,
			     struct err *e)
{
	return select_operations(
		db,
		DB_SQL("SELECT number, " OPERATION_COLUMNS
		       ", argument FROM operations"
		       " WHERE sandbox_id = $1 AND state < 2 ORDER BY number",
		       DB_TEXT(sandbox_id)),
		a, out, e);
}

int operation_row_history(struct db *db, const char *sandbox_id, int64_t from,
			  size_t most, struct arena *a,
			  struct operation_row **out, struct err *e)
{
	return select_operations(
		db,
		DB_SQL("SELECT number, " OPERATION_COLUMNS
		       ", NULL FROM operations"
		       " WHERE sandbox_id = $1 AND number >= $2 ORDER BY number LIMIT $3",
		       DB_TEXT(sandbox_id), DB_INT(from), DB_INT(most)),
		a, out, e);
}

int operation_row_tidy(struct db *db, int64_t before, struct err *e)
{
	/* Serials follow time, so only the oldest need be looked at. */
	return db_apply(
		db,
		DB_SQL("DELETE FROM operations WHERE state >= 2 AND completed_at < $1 AND serial IN"
		       " (SELECT serial FROM operations ORDER BY serial LIMIT 50000)",
		       DB_INT(before)),
		e);
}
