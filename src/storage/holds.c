/*
 * Not advisory locks, of which a large snapshot would need more than a server
 * has room for. A holder has just one, whose end shows that its rows are void.
 */
#include "storage/holds.h"

#include <unistd.h>

#include "base/mem.h"
#include "store/pg.h"
#include "store/schema.h"

#define POLL_MS 25
#define WAIT_MS 3600000
#define IS_VOID "pg_try_advisory_xact_lock_shared(holder)"

static const struct schema_step steps[] = {
	{{"CREATE UNLOGGED TABLE blob_holds (name TEXT NOT NULL,"
	  " holder BIGINT NOT NULL, owns BIGINT NOT NULL,"
	  " PRIMARY KEY (name, holder));"
	  "CREATE INDEX blob_holds_of_holder ON blob_holds (holder);"}},
};

static const struct schema schema = {0, steps, ARRAY_LEN(steps)};

struct holds {
	struct blobs base;
	struct pg *pg;
	char *tenant;
	int64_t holder;
	uint64_t session; /* that has the holder's lock; or 0 */
};

static struct holds *self(struct blobs *b)
{
	return CONTAINER_OF(b, struct holds, base);
}

static int apply(struct holds *h, const struct db_statement *st, struct err *e)
{
	return pg_run(h->pg, st, NULL, NULL, e);
}

/* To our callers, ERR_UNAVAILABLE means that a blob is in use. */
static int failed(struct err *e)
{
	e->code = ERR_FAILED;
	return -1;
}

static int check_session(const struct holds *h, struct err *e)
{
	if (h->session == pg_session(h->pg))
		return 0;
	return err_set(e, ERR_FAILED,
		       "the connection to PostgreSQL was lost meanwhile");
}

static int enrol(struct holds *h, struct err *e)
{
	if (h->session != 0)
		return 0;
	REQUIRE(getentropy(&h->holder, sizeof(h->holder)) == 0);
	if (pg_upgrade(h->pg, "holds", &schema, e) < 0 ||
	    apply(h, DB_SQL("SELECT pg_advisory_lock($1)", DB_INT(h->holder)),
		  e) < 0)
		return -1;
	h->session = pg_session(h->pg);
	return 0;
}

/* In a transaction. Returns whether it has the hold. */
static int contend(struct holds *h, const char *key, bool owns, struct err *e)
{
	if (check_session(h, e) < 0 ||
	    apply(h,
		  DB_SQL("SELECT pg_advisory_xact_lock(" PG_HOLD_LOCKS
			 ", hashtext($1))",
			 DB_TEXT(key)),
		  e) < 0 ||
	    apply(h,
		  DB_SQL("DELETE FROM blob_holds WHERE name = $1 AND CASE"
			 " WHEN name = $1 AND holder <> $2 THEN " IS_VOID
			 " END",
			 DB_TEXT(key), DB_INT(h->holder)),
		  e) < 0)
		return -1;
	return apply(
		h,
		DB_SQL("INSERT INTO blob_holds SELECT $1, $2, $3"
		       " WHERE NOT EXISTS (SELECT 1 FROM blob_holds WHERE name = $1"
		       "  AND holder <> $2 AND owns + $3 > 0)"
		       " ON CONFLICT (name, holder) DO UPDATE SET owns = $3",
		       DB_TEXT(key), DB_INT(h->holder), DB_INT(owns)),
		e);
}

static int try_hold(struct holds *h, const char *key, bool owns, struct err *e)
{
	if (pg_begin(h->pg, "BEGIN", e) < 0)
		return -1;

	int taken = contend(h, key, owns, e);
	return pg_end(h->pg, taken, e) < 0 ? -1 : taken;
}

static int release(struct holds *h, const char *key, struct err *e)
{
	return apply(h,
		     DB_SQL("DELETE FROM blob_holds"
			    " WHERE name = $1 AND holder = $2",
			    DB_TEXT(key), DB_INT(h->holder)),
		     e) < 0
		       ? failed(e)
		       : 0;
}

static int hold(struct blobs *b, enum blob_area area, const char *name,
		enum blob_hold how, struct err *e)
{
	struct holds *h = self(b);
	AUTO(freep) char *key = xasprintf("%s/%u/%s", h->tenant, area, name);

	if (enrol(h, e) < 0)
		return failed(e);
	if (how == BLOB_RELEASE)
		return release(h, key, e);
	for (int waited = 0; waited < WAIT_MS; waited += POLL_MS) {
		int taken = try_hold(h, key, how != BLOB_SHARE, e);

		if (taken != 0)
			return taken < 0 ? failed(e) : 0;
		if (how == BLOB_TRY_OWN)
			return err_set(e, ERR_UNAVAILABLE, "%s is in use",
				       name);
		usleep(POLL_MS * 1000);
	}
	return err_set(e, ERR_TIMEOUT, "%s has been in use for an hour", name);
}

static void release_all(struct blobs *b)
{
	struct holds *h = self(b);
	struct err ignored;

	if (TAKE_LEAVING(h->session, 0) != 0)
		apply(h,
		      DB_SQL("WITH gone AS (DELETE FROM blob_holds WHERE holder = $1)"
			     " SELECT pg_advisory_unlock($1)",
			     DB_INT(h->holder)),
		      &ignored);
}

static int confirm(struct blobs *b, UNUSED enum blob_area area, struct err *e)
{
	struct holds *h = self(b);

	if (h->session == 0)
		return 0;
	return apply(h, DB_SQL("SELECT 1"), e) < 0 ? failed(e)
						   : check_session(h, e);
}

static int tidy(struct blobs *b, UNUSED uint64_t *freed, struct err *e)
{
	struct holds *h = self(b);

	if (enrol(h, e) < 0 ||
	    apply(h,
		  DB_SQL("DELETE FROM blob_holds WHERE holder IN (SELECT holder FROM"
			 " (SELECT DISTINCT holder FROM blob_holds"
			 "  WHERE holder <> $1 LIMIT 1000) AS others"
			 " WHERE " IS_VOID ")",
			 DB_INT(h->holder)),
		  e) < 0)
		return failed(e);
	return 0;
}

static void holds_free(struct blobs *b)
{
	release_all(b);
	pg_freep(&self(b)->pg);
	free(self(b)->tenant);
	free(self(b));
}

struct blobs *holds_new(const char *url, const char *tenant)
{
	static const struct blob_ops ops = {
		.sync = confirm,
		.hold = hold,
		.release_all = release_all,
		.tidy = tidy,
		.free = holds_free,
	};
	struct holds *h = NEW(struct holds);

	*h = (struct holds){{&ops}, pg_new(url), xstrdup(tenant)};
	return &h->base;
}
