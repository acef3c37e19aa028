#include "store/sandboxes.h"

#include "store/columns.h"
#include "store/tables.h"

/* clang-format off */
#define SUMMARY(X) \
	X(TEXT, tenant) X(TEXT, key_id) X(TEXT, name) X(INT, state) \
	X(INT, aim) X(TEXT, passing) X(TEXT, failure) X(TEXT, caveats) \
	X(TEXT, template) X(TEXT, template_source) X(TEXT, template_tenant) \
	X(TEXT, template_digest) X(TEXT, runtime) X(INT, saves_memory) \
	X(INT, vcpu) X(INT, memory_mib) X(INT, disk_mib) \
	X(TEXT, webhook_url) X(INT, webhook_trusted) X(INT, ephemeral) \
	X(INT, repoliced) X(INT, incarnation) X(INT, has_keeper) \
	X(TEXT, head) X(INT, head_files_only) X(TEXT, origin) \
	X(TEXT, loss_reason) X(TEXT, loss) X(INT, used_at) \
	X(INT, idle_pause_ms) X(INT, idle_sleep_ms) X(INT, idle_suspend_ms) \
	X(INT, idle_delete_ms) X(INT, wakes_on) X(INT, heeds) \
	X(INT, deadline_at) X(INT, deadline_ms) X(INT, deadline_sleeps) \
	X(INT, deadline_files_only) X(INT, checkpoint_ms) \
	X(INT, checkpoint_at) X(INT, retention_ms) X(INT, expires_at) \
	X(INT, created_at) X(INT, updated_at) X(TEXT, metadata) \
	X(TEXT, profiles) X(TEXT, actions) X(TEXT, volumes)
#define BULK(X) X(TEXT, env) X(TEXT, policy) X(TEXT, effective_policy)
#define COLUMNS(X) SUMMARY(X) BULK(X)

const char sandbox_tables_1[] =
	"CREATE TABLE sandboxes ("
	" id TEXT PRIMARY KEY, operations BIGINT NOT NULL DEFAULT 0,"
	" due_at BIGINT NOT NULL" COLUMNS(COLUMN_DEFINITION) ");"
	"CREATE INDEX sandboxes_of_tenant ON sandboxes (tenant, id);"
	"CREATE INDEX sandboxes_due ON sandboxes (due_at) WHERE due_at > 0;"
	"CREATE INDEX sandboxes_of_head ON sandboxes (head)"
	" WHERE head IS NOT NULL;"
	/* A running sum, so that a create costs the same however many there are. */
	"CREATE TABLE sandbox_usage ("
	" tenant TEXT PRIMARY KEY, count BIGINT, ended BIGINT,"
	" vcpu BIGINT, memory_mib BIGINT, disk_mib BIGINT);";

#define NAMES "due_at" COLUMNS(COLUMN_NAME)
#define PLACES \
	"$2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14," \
	" $15, $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26, $27," \
	" $28, $29, $30, $31, $32, $33, $34, $35, $36, $37, $38, $39, $40," \
	" $41, $42, $43, $44, $45, $46, $47, $48, $49, $50, $51, $52, $53," \
	" $54"
#define VALUES \
	DB_TEXT(r->id), DB_INT(sandbox_row_next(r).at), COLUMNS(COLUMN_VALUE)
#define SELECT_SANDBOX "SELECT id, " NAMES " FROM sandboxes "
#define SELECT_SUMMARY \
	"SELECT id, due_at" SUMMARY(COLUMN_NAME) BULK(COLUMN_NULL) \
	" FROM sandboxes "
/* clang-format on */

_Static_assert(SANDBOX_STOPPED == 4 && SANDBOX_FAILED == 5,
	       "stored, and in the statements below");

const char *sandbox_state_name(enum sandbox_state state)
{
	static const char *const names[] = {"creating",	 "running", "paused",
					    "suspended", "stopped", "failed",
					    "deleting",	 "deleted"};

	return state < ARRAY_LEN(names) ? names[state] : "unknown";
}

const char *sandbox_row_state_name(const struct sandbox_row *row)
{
	return row->passing != NULL ? row->passing
				    : sandbox_state_name(row->state);
}

static void offer(struct sandbox_due *first, struct sandbox_due due)
{
	if (due.at > 0 && (first->at == 0 || due.at < first->at))
		*first = due;
}

static struct sandbox_due stage(const struct sandbox_row *r, int64_t after_ms,
				enum operation_kind kind)
{
	return (struct sandbox_due){after_ms > 0 ? r->used_at + after_ms : 0,
				    kind, DUE_IF_IDLE};
}

struct sandbox_due sandbox_row_next(const struct sandbox_row *r)
{
	enum operation_kind sleep =
		r->saves_memory ? OPERATION_SUSPEND : OPERATION_PAUSE;
	bool awake = r->aim == SANDBOX_RUNNING;
	struct sandbox_due first = {0};

	if (r->state >= SANDBOX_DELETING)
		return first;
	offer(&first, (struct sandbox_due){r->expires_at, OPERATION_DELETE,
					   DUE_IF_IDLE});
	if (!r->deadline_sleeps && !sandbox_is_asleep(r->aim))
		offer(&first,
		      (struct sandbox_due){r->deadline_at, OPERATION_DELETE,
					   DUE_BY_DEADLINE});
	if (r->deadline_sleeps && awake)
		offer(&first, (struct sandbox_due){r->deadline_at,
						   r->deadline_files_only
							   ? OPERATION_SUSPEND
							   : sleep,
						   DUE_BY_DEADLINE});
	if (awake || r->aim == SANDBOX_PAUSED)
		offer(&first, stage(r, r->idle_suspend_ms, OPERATION_SUSPEND));
	if (awake || (r->aim == SANDBOX_PAUSED && r->saves_memory))
		offer(&first, stage(r, r->idle_sleep_ms, sleep));
	if (awake) {
		offer(&first, stage(r, r->idle_pause_ms, OPERATION_PAUSE));
		offer(&first, (struct sandbox_due){r->checkpoint_at,
						   OPERATION_CHECKPOINT,
						   DUE_BY_SCHEDULE});
	}
	return first;
}

void sandbox_row_restart_clock(struct sandbox_row *row, int64_t now)
{
	row->used_at = now;
	row->expires_at =
		row->idle_delete_ms > 0 ? now + row->idle_delete_ms : 0;
}

/*
 * Adds what a sandbox uses, as it is stored now, to its tenant's sum; or takes
 * it off. One that has ended is passing only if a start is queued, and then it
 * counts whatever is queued after that.
 */
static int count_usage(struct db *db, const char *id, int sign, struct err *e)
{
	const struct db_statement *st = DB_SQL(
		"INSERT INTO sandbox_usage"
		" SELECT tenant, live, ended, live * vcpu, live * memory_mib,"
		" live * disk_mib FROM (SELECT tenant, vcpu, memory_mib, disk_mib,"
		"  CASE WHEN state < 4 OR passing IS NOT NULL"
		"  THEN $2 ELSE 0 END AS live,"
		"  CASE WHEN state IN (4, 5) AND passing IS NULL"
		"  THEN $2 ELSE 0 END AS ended"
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

int sandbox_id_of_reference(struct db *db, const char *tenant, const char *uuid,
			    struct arena *a, const char **out, struct err *e)
{
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL("SELECT id FROM sandboxes WHERE tenant = $1"
			     " AND state != $2"
			     " AND lower(policy) LIKE '%' || $3 || '%' LIMIT 1",
			     DB_TEXT(tenant), DB_INT(SANDBOX_FAILED),
			     DB_TEXT(uuid)),
		      a, &r, e) < 0)
		return -1;
	*out = r != NULL ? r->at[0].text : NULL;
	return 0;
}

int sandbox_row_insert(struct db *db, const struct sandbox_row *r,
		       struct err *e)
{
	if (db_apply(db,
		     DB_SQL("INSERT INTO sandboxes (id, " NAMES
			    ") VALUES ($1, " PLACES ")",
			    VALUES),
		     e) < 0)
		return -1;
	return count_usage(db, r->id, 1, e);
}

int sandbox_row_update(struct db *db, const struct sandbox_row *r,
		       struct err *e)
{
	if (count_usage(db, r->id, -1, e) < 0 ||
	    db_apply(db,
		     DB_SQL("UPDATE sandboxes SET (" NAMES ") = (" PLACES
			    ") WHERE id = $1",
			    VALUES),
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
	r->id = v++->text;
	r->due_at = v++->number;
	COLUMNS(COLUMN_READ)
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

int sandbox_row_active(struct db *db, struct arena *a, struct sandbox_row **out,
		       struct err *e)
{
	return select_sandboxes(
		db,
		DB_SQL(SELECT_SUMMARY
		       "WHERE has_keeper = 1 OR ephemeral = 1 OR id IN"
		       " (SELECT sandbox_id FROM operations WHERE state < 2)"),
		a, out, e);
}

int sandbox_row_of_head(struct db *db, const char *snapshot, struct arena *a,
			struct sandbox_row **out, struct err *e)
{
	return select_sandboxes(
		db, DB_SQL(SELECT_SUMMARY "WHERE head = $1", DB_TEXT(snapshot)),
		a, out, e);
}

int sandbox_row_due(struct db *db, int64_t now, struct arena *a,
		    struct sandbox_row **out, struct err *e)
{
	return select_sandboxes(
		db,
		DB_SQL(SELECT_SUMMARY
		       "WHERE due_at > 0 AND due_at <= $1 ORDER BY due_at LIMIT 100",
		       DB_INT(now)),
		a, out, e);
}

int sandbox_row_touch(struct db *db, const char *id, int64_t now, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE sandboxes SET used_at = $2, expires_at = CASE"
		       " WHEN idle_delete_ms > 0 THEN $2 + idle_delete_ms"
		       " ELSE 0 END WHERE id = $1 AND state < 4 AND used_at < $2",
		       DB_TEXT(id), DB_INT(now)),
		e);
}
