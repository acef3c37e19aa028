/*
 * One connection to PostgreSQL, which is made again whenever it is found lost
 * between two transactions. Calls block, for a bounded time, and are for one
 * thread at a time. What may work later is ERR_UNAVAILABLE. No error holds the
 * URL or a value.
 */
#pragma once

#include "store/db.h"

/* The first number of an advisory lock. For the last two, the second is a hash.
 */
#define PG_LOCKS "1097429612"
#define PG_HOLD_LOCKS "1097429613"
#define PG_SECRET_LOCKS "1097429614"

/* The start of a transaction that has one of the locks to itself. */
#define PG_LOCKED(n) "BEGIN; SELECT pg_advisory_xact_lock(" PG_LOCKS ", " #n ")"
#define PG_BEGIN_UPGRADE PG_LOCKED(1)
#define PG_BEGIN_SERVER PG_LOCKED(2)
#define PG_BEGIN_SECRETS PG_LOCKED(3)

struct pg;
struct schema;

/* Does not connect yet. Takes libpq's PG* variables out of the environment. */
MUST_CHECK struct pg *pg_new(const char *url);
/* For AUTO(). NULL is harmless. */
void pg_freep(struct pg **pg);

/* As db_ops.run. Outside a transaction, the statement is one by itself. */
MUST_CHECK int pg_run(struct pg *pg, const struct db_statement *st,
		      struct arena *a, struct db_row **rows, struct err *e);
/* As db_ops.post: in a transaction, it is sent with the next that is run. */
MUST_CHECK int pg_post(struct pg *pg, const struct db_statement *st,
		       struct err *e);
/* Any number of statements, without parameters. */
MUST_CHECK int pg_script(struct pg *pg, const char *sql, struct err *e);

/*
 * Runs it now, and at the start of every later connection. If it gives up on a
 * lock, the error is `refusal`. Both are constants.
 */
MUST_CHECK int pg_always(struct pg *pg, const char *sql, const char *refusal,
			 struct err *e);

/* The script starts with BEGIN. After a success, one of the next must follow.
 */
MUST_CHECK int pg_begin(struct pg *pg, const char *script, struct err *e);
/* For one that sees a single moment, and takes no lock. */
MUST_CHECK int pg_begin_reading(struct pg *pg, struct err *e);
/* One that fails with ERR_UNAVAILABLE may have happened. */
MUST_CHECK int pg_commit(struct pg *pg, struct err *e);
void pg_rollback(struct pg *pg);
/* Commits if result is not negative, and else rolls back. Returns 0 or -1. */
MUST_CHECK int pg_end(struct pg *pg, int result, struct err *e);

/* Rises with each connection. Session locks and LISTEN end with theirs. */
uint64_t pg_session(const struct pg *pg);

/* Waits so long for notifications, and passes on the payload of each. */
void pg_listen(struct pg *pg, int wait_ms,
	       void (*on_notice)(void *owner, const char *payload),
	       void *owner);

/*
 * Brings one part of the database to the schema's format: all or nothing, and
 * safe against others doing the same. The steps are in SQLite's dialect.
 */
MUST_CHECK int pg_upgrade(struct pg *pg, const char *part,
			  const struct schema *schema, struct err *e);

/* Until the transaction ends, allows its statements and its pauses an hour. */
MUST_CHECK int pg_take_time(struct pg *pg, struct err *e);
