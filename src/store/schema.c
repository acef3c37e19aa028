#include "store/schema.h"

#include "base/mem.h"

static int run(sqlite3 *db, const char *sql, struct err *e)
{
	if (sqlite3_exec(db, sql, NULL, NULL, NULL) != SQLITE_OK)
		return err_sqlite(e, db);
	return 0;
}

static int query_int(sqlite3 *db, const char *sql, int *out, struct err *e)
{
	sqlite3_stmt *q = NULL;
	int result = 0;

	if (sqlite3_prepare_v2(db, sql, -1, &q, NULL) == SQLITE_OK &&
	    sqlite3_step(q) == SQLITE_ROW)
		*out = sqlite3_column_int(q, 0);
	else
		result = err_sqlite(e, db);
	sqlite3_finalize(q);
	return result;
}

/* Call inside a transaction. An empty file has format 0. */
static int read_format(sqlite3 *db, const struct schema *schema, int *format,
		       struct err *e)
{
	int application = 0, changes = 0;

	if (query_int(db, "PRAGMA user_version", format, e) < 0 ||
	    query_int(db, "PRAGMA application_id", &application, e) < 0 ||
	    query_int(db, "PRAGMA schema_version", &changes, e) < 0)
		return -1;
	if (*format == 0 && application == 0 && changes == 0)
		return 0;
	if (application != schema->application_id || *format < 1)
		return err_set(e, ERR_INVALID, "not an airlock store");
	if (*format > schema->format)
		return err_set(e, ERR_INVALID,
			       "has format %d, but airlock " AIRLOCK_VERSION
			       " reads only up to format %d; upgrade airlock",
			       *format, schema->format);
	return 0;
}

static int take_step(sqlite3 *db, const struct schema_step *step, struct err *e)
{
	for (size_t i = 0; i < ARRAY_LEN(step->sql); i++)
		if (step->sql[i] != NULL && run(db, step->sql[i], e) < 0)
			return -1;
	return 0;
}

static int migrate(sqlite3 *db, const struct schema *schema, int *format,
		   struct err *e)
{
	AUTO(freep)
	char *stamp = xasprintf("PRAGMA application_id = %d;"
				"PRAGMA user_version = %d",
				schema->application_id, schema->format);

	/* Again, now that nobody else can write. */
	if (read_format(db, schema, format, e) < 0)
		return -1;
	for (; *format < schema->format; ++*format)
		if (take_step(db, &schema->steps[*format], e) < 0)
			return err_wrap(e, "upgrade to format %d", *format + 1);
	return run(db, stamp, e);
}

static int transact(sqlite3 *db, const struct schema *schema, const char *begin,
		    int (*work)(sqlite3 *, const struct schema *, int *,
				struct err *),
		    int *format, struct err *e)
{
	if (run(db, begin, e) == 0 && work(db, schema, format, e) == 0 &&
	    run(db, "COMMIT", e) == 0)
		return 0;
	sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
	return -1;
}

int schema_upgrade(sqlite3 *db, const struct schema *schema, struct err *e)
{
	int format = 0;

	if (transact(db, schema, "BEGIN", read_format, &format, e) < 0)
		return -1;
	if (format == schema->format)
		return 0;
	return transact(db, schema, "BEGIN IMMEDIATE", migrate, &format, e);
}
