/* The operations of store/sandboxes.h. */
#include "store/columns.h"
#include "store/sandboxes.h"
#include "store/tables.h"

/* clang-format off */
#define COLUMNS(X) \
	X(TEXT, id) X(TEXT, tenant) X(TEXT, sandbox_id) X(INT, kind) \
	X(INT, state) X(TEXT, snapshot) X(INT, files_only) X(INT, restarts) \
	X(INT, incarnation) X(TEXT, error_code) X(TEXT, error) X(INT, outcome) \
	X(INT, created_at) X(INT, started_at) X(INT, completed_at)

const char operation_tables_1[] =
	"CREATE TABLE operations ("
	" serial INTEGER PRIMARY KEY, number BIGINT NOT NULL"
	COLUMNS(COLUMN_DEFINITION) ", argument TEXT, UNIQUE (id));"
	"CREATE INDEX operations_of_sandbox ON operations (sandbox_id, number);"
	"CREATE INDEX operations_unfinished ON operations (sandbox_id, number)"
	" WHERE state < 2;";

#define NAMES "number" COLUMNS(COLUMN_NAME)
/* clang-format on */

_Static_assert(OPERATION_SUCCEEDED == 2, "stored, and in the statements");

const char *operation_kind_name(enum operation_kind kind)
{
	static const char *const names[OPERATION_KINDS] = {
		[OPERATION_CREATE] = "create_sandbox",
		[OPERATION_UPDATE] = "update_sandbox",
		[OPERATION_KILL] = "kill_sandbox",
		[OPERATION_DELETE] = "delete_sandbox",
		[OPERATION_PAUSE] = "pause_sandbox",
		[OPERATION_SUSPEND] = "suspend_sandbox",
		[OPERATION_STOP] = "stop_sandbox",
		[OPERATION_WAKE] = "wake_sandbox",
		[OPERATION_RESUME] = "resume_sandbox",
		[OPERATION_RESTORE] = "restore_sandbox",
		[OPERATION_START] = "start_sandbox",
		[OPERATION_CHECKPOINT] = "checkpoint_sandbox",
		[OPERATION_FORK] = "fork_sandbox",
		[OPERATION_ROLLBACK] = "rollback_sandbox",
		[OPERATION_ENABLE_SNAPSHOTS] = "enable_sandbox_snapshots",
		[OPERATION_DISABLE_SNAPSHOTS] = "disable_sandbox_snapshots",
	};

	return kind < ARRAY_LEN(names) ? names[kind] : "unknown";
}

const char *operation_state_name(enum operation_state state)
{
	static const char *const names[] = {"queued", "running", "succeeded",
					    "failed", "canceled"};

	return state < ARRAY_LEN(names) ? names[state] : "unknown";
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
		DB_SQL("INSERT INTO operations (" NAMES ", argument)"
		       " SELECT operations, $1, $2, $3, $4, $5, $6, $7, $8, $9,"
		       " $10, $11, $12, $13, $14, $15, $16"
		       " FROM sandboxes WHERE id = $3",
		       COLUMNS(COLUMN_VALUE) DB_TEXT(r->argument)),
		e);
}

int operation_row_update(struct db *db, const struct operation_row *r,
			 struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE operations SET state = $2, error_code = $3,"
		       " error = $4, outcome = $5, started_at = $6,"
		       " completed_at = $7, snapshot = $8, incarnation = $9,"
		       " argument = CASE WHEN $2 < 2 THEN argument END WHERE id = $1",
		       DB_TEXT(r->id), DB_INT(r->state), DB_TEXT(r->error_code),
		       DB_TEXT(r->error), DB_INT(r->outcome),
		       DB_INT(r->started_at), DB_INT(r->completed_at),
		       DB_TEXT(r->snapshot), DB_INT(r->incarnation)),
		e);
}

static void read_operation(const struct db_value *v, struct operation_row *r)
{
	r->number = v++->number;
	COLUMNS(COLUMN_READ)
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
				 DB_SQL("SELECT " NAMES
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
		DB_SQL("SELECT " NAMES ", argument FROM operations"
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
		DB_SQL("SELECT " NAMES ", NULL FROM operations"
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
