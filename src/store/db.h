/*
 * The server's database, behind one table of operations. Statements are string
 * constants, in the SQL that SQLite and PostgreSQL share, with parameters $1,
 * $2 and so on: no text from outside is ever part of one. Calls block, and are
 * for one thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "base/err.h"

struct db_value {
	enum {
		DB_IS_NULL,
		DB_IS_INT,
		DB_IS_TEXT
	} type;
	int64_t number;
	const char *text;
};

#define DB_INT(n) ((struct db_value){DB_IS_INT, .number = (int64_t)(n)})
/* NULL gives SQL's. */
#define DB_TEXT(s) ((struct db_value){DB_IS_TEXT, .text = (s)})

/* In a result, NULL has the number 0 and no text. */
struct db_row {
	struct db_row *next;
	size_t width;
	struct db_value at[];
};

struct db_statement {
	const char *sql;
	const struct db_value *values;
	size_t count;
};

#define DB_SQL(text, ...)                                                      \
	(&(const struct db_statement){                                         \
		"" text, DB_VALUES_(__VA_ARGS__) + 1,                          \
		sizeof(DB_VALUES_(__VA_ARGS__)) / sizeof(struct db_value) -    \
			1})
#define DB_VALUES_(...) ((const struct db_value[]){{0}, __VA_ARGS__})

struct db {
	const struct db_ops *ops;
};

struct db_ops {
	int (*run)(struct db *db, const struct db_statement *st,
		   struct arena *a, struct db_row **rows, struct err *e);
	int (*begin)(struct db *db, bool writes, struct err *e);
	/* Commits if result is 0, and else undoes. Returns 0 or -1. */
	int (*end)(struct db *db, int result, struct err *e);
	/* From any thread: makes the commits so far survive a loss of power. */
	int (*sync)(struct db *db, struct err *e);
	/*
	 * From now on keeps out every other claimant, or if not `alone` those
	 * that would be. A file needs none: the state folder has a lock.
	 */
	int (*claim)(struct db *db, bool alone, struct err *e);
	void (*free)(struct db *db);
	const char *now_sql;
	/* Optional, for db_apply(). */
	int (*post)(struct db *db, const struct db_statement *st,
		    struct err *e);
};

/*
 * Opens or creates server.db in the state folder, or with a URL the tables in
 * PostgreSQL, and brings that up to date. A commit always survives the death of
 * the process. With `durable` it also survives a loss of power, at the price of
 * a sync.
 */
MUST_CHECK int db_open(const char *home, const char *url, bool durable,
		       struct db **out, struct err *e);
MUST_CHECK int db_open_sqlite(const char *home, bool durable, struct db **out,
			      struct err *e);
MUST_CHECK int db_open_postgres(const char *url, struct db **out,
				struct err *e);
/* For AUTO(). NULL is harmless. */
void db_freep(struct db **db);

/* Returns how many rows it changed: db_change(db, DB_SQL("...", ...), e) */
MUST_CHECK static inline int
db_change(struct db *db, const struct db_statement *st, struct err *e)
{
	return db->ops->run(db, st, NULL, NULL, e);
}

/*
 * The same for one whose count does not matter. In a transaction, its failure
 * may show only in the next statement that is read, or in the commit.
 */
MUST_CHECK static inline int
db_apply(struct db *db, const struct db_statement *st, struct err *e)
{
	if (db->ops->post != NULL)
		return db->ops->post(db, st, e);
	return db_change(db, st, e) < 0 ? -1 : 0;
}

/* *rows is a list in the arena, or NULL. The statement bounds its length. */
MUST_CHECK static inline int db_select(struct db *db,
				       const struct db_statement *st,
				       struct arena *a, struct db_row **rows,
				       struct err *e)
{
	return db->ops->run(db, st, a, rows, e) < 0 ? -1 : 0;
}

/* The database's clock, in milliseconds since 1970. */
MUST_CHECK int db_now(struct db *db, int64_t *ms, struct err *e);

/*
 * Runs work once, in one transaction, which is undone if either fails. Those
 * that write take turns, across all servers. If the connection is lost during
 * the commit, the error is ERR_UNAVAILABLE and the work may have been done.
 */
MUST_CHECK int db_transact(struct db *db, bool writes,
			   int (*work)(struct db *db, void *arg, struct err *e),
			   void *arg, struct err *e);
