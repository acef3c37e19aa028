#include "store/schema.h"

#include "base/mem.h"

#define APPLICATION_ID 0x4169726c /* "Airl", in the file's header */

/* Row n takes a store from format n to n + 1. Append; never edit a row. */
static const char *const migrations[] = {
	"CREATE TABLE ca_seed ("
	" id INTEGER PRIMARY KEY CHECK (id = 1),"
	" sealed BLOB NOT NULL);"
	"CREATE TABLE secrets ("
	" tenant TEXT NOT NULL,"
	" name TEXT NOT NULL,"
	" id TEXT NOT NULL,"
	" hosts TEXT NOT NULL,"
	" sealed BLOB NOT NULL,"
	" PRIMARY KEY (tenant, name),"
	" UNIQUE (tenant, id));",
};

#define FORMAT ((int)ARRAY_LEN(migrations))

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
static int read_format(sqlite3 *db, int *format, struct err *e)
{
	int application = 0, changes = 0;

	if (query_int(db, "PRAGMA user_version", format, e) < 0 ||
	    query_int(db, "PRAGMA application_id", &application, e) < 0 ||
	    query_int(db, "PRAGMA schema_version", &changes, e) < 0)
		return -1;
	if (*format == 0 && application == 0 && changes == 0)
		return 0;
	if (application != APPLICATION_ID || *format < 1)
		return err_set(e, ERR_INVALID, "not an airlock store");
	if (*format > FORMAT)
		return err_set(e, ERR_INVALID,
			       "has format %d, but airlock " AIRLOCK_VERSION
			       " reads only up to format %d; upgrade airlock",
			       *format, FORMAT);
	return 0;
}

static int migrate(sqlite3 *db, int *format, struct err *e)
{
	AUTO(freep)
	char *stamp = xasprintf("PRAGMA application_id = %d;"
				"PRAGMA user_version = %d",
				APPLICATION_ID, FORMAT);

	/* Again, now that nobody else can write. */
	if (read_format(db, format, e) < 0)
		return -1;
	for (; *format < FORMAT; ++*format)
		if (run(db, migrations[*format], e) < 0)
			return err_wrap(e, "upgrade to format %d", *format + 1);
	return run(db, stamp, e);
}

static int transact(sqlite3 *db, const char *begin,
		    int (*work)(sqlite3 *, int *, struct err *), int *format,
		    struct err *e)
{
	if (run(db, begin, e) == 0 && work(db, format, e) == 0 &&
	    run(db, "COMMIT", e) == 0)
		return 0;
	sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
	return -1;
}

int schema_upgrade(sqlite3 *db, struct err *e)
{
	int format = 0;

	if (transact(db, "BEGIN", read_format, &format, e) < 0)
		return -1;
	if (format == FORMAT)
		return 0;
	return transact(db, "BEGIN IMMEDIATE", migrate, &format, e);
}
