/* The server's database as a SQLite file. */
#include <fcntl.h>

#include "base/fd.h"
#include "base/mem.h"
#include "store/db.h"
#include "store/tables.h"

#define BUSY_MS 5000
#define PREPARED_MAX 256 /* distinct statements: far more than there are */

/* A write-ahead log, so that a commit need not wait for the disk. */
#define SETTINGS                                                               \
	"PRAGMA journal_mode = WAL;"                                           \
	"PRAGMA foreign_keys = ON;"                                            \
	"PRAGMA temp_store = MEMORY;"                                          \
	"PRAGMA trusted_schema = OFF;"

struct sqlite_db {
	struct db base;
	sqlite3 *handle;
	char *path;
	struct {
		const char *sql; /* a constant, so its address names it */
		sqlite3_stmt *q;
	} prepared[PREPARED_MAX];
	size_t nprepared;
};

static struct sqlite_db *self(struct db *db)
{
	return CONTAINER_OF(db, struct sqlite_db, base);
}

static int failed(const struct sqlite_db *s, struct err *e)
{
	int code = sqlite3_errcode(s->handle);

	return err_set(e,
		       code == SQLITE_BUSY || code == SQLITE_FULL
			       ? ERR_UNAVAILABLE
			       : ERR_FAILED,
		       "%s: %s", s->path, sqlite3_errmsg(s->handle));
}

static sqlite3_stmt *prepare(struct sqlite_db *s, const char *sql)
{
	size_t i = 0;

	while (i < s->nprepared && s->prepared[i].sql != sql)
		i++;
	if (i == s->nprepared) {
		REQUIRE(i < PREPARED_MAX);
		if (sqlite3_prepare_v3(s->handle, sql, -1,
				       SQLITE_PREPARE_PERSISTENT,
				       &s->prepared[i].q, NULL) != SQLITE_OK)
			return NULL;
		s->prepared[s->nprepared++].sql = sql;
	}
	return s->prepared[i].q;
}

/* SQLite numbers $N by first appearance, not by N. */
static int bind_values(sqlite3_stmt *q, const struct db_statement *st)
{
	int status = SQLITE_OK;

	for (int i = 1;
	     i <= sqlite3_bind_parameter_count(q) && status == SQLITE_OK; i++) {
		struct slice name =
			slice_str(sqlite3_bind_parameter_name(q, i));
		uint64_t n = 0;

		REQUIRE(slice_to_u64(slice_skip(name, 1), st->count, &n) &&
			n > 0);
		const struct db_value *v = &st->values[n - 1];
		status = v->type == DB_IS_INT
				 ? sqlite3_bind_int64(q, i, v->number)
				 : sqlite3_bind_text(q, i, v->text, -1,
						     SQLITE_STATIC);
	}
	return status;
}

static struct db_row *copy_row(sqlite3_stmt *q, struct arena *a)
{
	int width = sqlite3_column_count(q);
	struct db_row *row = arena_alloc(
		a, 1, sizeof(*row) + (size_t)width * sizeof(row->at[0]));

	row->width = (size_t)width;
	for (int i = 0; i < width; i++) {
		int type = sqlite3_column_type(q, i);

		if (type == SQLITE_INTEGER)
			row->at[i] = DB_INT(sqlite3_column_int64(q, i));
		else if (type != SQLITE_NULL)
			row->at[i] = DB_TEXT(arena_str(
				a, slice_str((const char *)sqlite3_column_text(
					   q, i))));
	}
	return row;
}

static int run(struct db *db, const struct db_statement *st, struct arena *a,
	       struct db_row **rows, struct err *e)
{
	struct sqlite_db *s = self(db);
	sqlite3_stmt *q = prepare(s, st->sql);

	if (rows != NULL)
		*rows = NULL;
	if (q == NULL)
		return failed(s, e);
	int status = bind_values(q, st);
	if (status == SQLITE_OK)
		while ((status = sqlite3_step(q)) == SQLITE_ROW &&
		       rows != NULL) {
			*rows = copy_row(q, a);
			rows = &(*rows)->next;
		}
	int result = status == SQLITE_DONE ? sqlite3_changes(s->handle)
					   : failed(s, e);
	sqlite3_reset(q);
	sqlite3_clear_bindings(q);
	return result;
}

static int begin(struct db *db, bool writes, struct err *e)
{
	return db_apply(
		db, writes ? DB_SQL("BEGIN IMMEDIATE") : DB_SQL("BEGIN"), e);
}

static int end(struct db *db, int result, struct err *e)
{
	struct err ignored; /* some failures undo it by themselves */

	if (result == 0 && db_change(db, DB_SQL("COMMIT"), e) >= 0)
		return 0;
	run(db, DB_SQL("ROLLBACK"), NULL, NULL, &ignored);
	return -1;
}

/* Closing the log is harmless: SQLite's locks are on its other files. */
static int db_sync(struct db *db, struct err *e)
{
	AUTO(freep) char *log = xasprintf("%s-wal", self(db)->path);
	AUTO(closep) int fd = open(log, O_RDONLY | O_CLOEXEC);

	return fd < 0 || fdatasync(fd) < 0 ? err_sys(e, "sync %s", log) : 0;
}

static int claim(UNUSED struct db *db, UNUSED bool alone, UNUSED struct err *e)
{
	return 0;
}

static void db_free(struct db *db)
{
	struct sqlite_db *s = self(db);

	for (size_t i = 0; i < s->nprepared; i++)
		sqlite3_finalize(s->prepared[i].q);
	sqlite3_close(s->handle);
	free(s->path);
	free(s);
}

/* Changing the journal's mode does not wait for another who is doing it. */
static int apply_settings(sqlite3 *handle, bool durable)
{
	for (int waited = 0; waited < BUSY_MS; waited += sqlite3_sleep(10)) {
		int status = sqlite3_exec(
			handle,
			durable ? SETTINGS "PRAGMA synchronous = FULL;"
				: SETTINGS "PRAGMA synchronous = NORMAL;",
			NULL, NULL, NULL);

		if (status != SQLITE_BUSY)
			return status;
	}
	return SQLITE_BUSY;
}

static int open_file(struct sqlite_db *s, bool durable, struct err *e)
{
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
		    SQLITE_OPEN_NOMUTEX;

	if (sqlite3_open_v2(s->path, &s->handle, flags, NULL) != SQLITE_OK ||
	    apply_settings(s->handle, durable) != SQLITE_OK)
		return err_sqlite(e, s->handle);
	sqlite3_busy_timeout(s->handle, BUSY_MS);
	return schema_upgrade(s->handle, &server_schema, e);
}

int db_open_sqlite(const char *home, bool durable, struct db **out,
		   struct err *e)
{
	static const struct db_ops ops = {
		run,
		begin,
		end,
		db_sync,
		claim,
		db_free,
		"SELECT CAST((julianday('now') - 2440587.5) * 86400000 AS BIGINT)",
	};
	struct sqlite_db *s = NEW(struct sqlite_db);

	s->base.ops = &ops;
	s->path = xasprintf("%s/server.db", home);
	if (open_file(s, durable, e) < 0) {
		err_prefix(e, "%s", s->path);
		db_free(&s->base);
		return -1;
	}
	*out = &s->base;
	return 0;
}
