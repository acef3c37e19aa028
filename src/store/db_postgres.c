/*
 * As in SQLite, writers take turns and a reader sees one moment, so no
 * transaction ever has to be run again.
 */
#include "store/db_postgres.h"

#include "base/mem.h"
#include "store/tables.h"

/* A server that has just died needs a moment to lose its lock. */
#define CLAIM(how)                                                             \
	"SET lock_timeout = '3s'; SELECT pg_advisory_lock" how "(" PG_LOCKS    \
	", 4); RESET lock_timeout"

const struct db_part server_part = {"server", &server_schema, PG_BEGIN_SERVER};
const struct db_part secrets_part = {"secrets", &secrets_schema,
				     PG_BEGIN_SECRETS};

struct postgres_db {
	struct db base;
	const struct db_part *part;
	struct pg *pg;
	bool is_current;
};

static struct postgres_db *self(struct db *db)
{
	return CONTAINER_OF(db, struct postgres_db, base);
}

struct pg *db_pg(struct db *db)
{
	return self(db)->pg;
}

static int upgrade(struct db *db, struct err *e)
{
	struct postgres_db *p = self(db);

	if (!p->is_current &&
	    pg_upgrade(p->pg, p->part->name, p->part->schema, e) < 0)
		return -1;
	p->is_current = true;
	return 0;
}

static int run(struct db *db, const struct db_statement *st, struct arena *a,
	       struct db_row **rows, struct err *e)
{
	return upgrade(db, e) < 0 ? -1 : pg_run(db_pg(db), st, a, rows, e);
}

static int post(struct db *db, const struct db_statement *st, struct err *e)
{
	return upgrade(db, e) < 0 ? -1 : pg_post(db_pg(db), st, e);
}

static int begin(struct db *db, bool writes, struct err *e)
{
	if (upgrade(db, e) < 0)
		return -1;
	return writes ? pg_begin(db_pg(db), self(db)->part->begin_writing, e)
		      : pg_begin_reading(db_pg(db), e);
}

static int end(struct db *db, int result, struct err *e)
{
	return pg_end(db_pg(db), result, e);
}

/* Every commit has waited for the disk. */
static int db_sync(UNUSED struct db *db, UNUSED struct err *e)
{
	return 0;
}

static int claim(struct db *db, bool alone, struct err *e)
{
	return pg_always(
		db_pg(db), alone ? CLAIM("") : CLAIM("_shared"),
		alone ? "another server uses the database; several may share one only as nodes, each with node_listen set"
		      : "a server that is no node uses the database, or its data is being moved",
		e);
}

static void db_free(struct db *db)
{
	pg_freep(&self(db)->pg);
	free(self(db));
}

struct db *db_new_postgres(const char *url, const struct db_part *part)
{
	static const struct db_ops ops = {
		.run = run,
		.post = post,
		.begin = begin,
		.end = end,
		.sync = db_sync,
		.claim = claim,
		.free = db_free,
		.now_sql =
			"SELECT CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
	};
	struct postgres_db *p = NEW(struct postgres_db);

	*p = (struct postgres_db){{&ops}, part, pg_new(url)};
	return &p->base;
}

int db_open_postgres(const char *url, struct db **out, struct err *e)
{
	AUTO(db_freep) struct db *db = db_new_postgres(url, &server_part);

	if (upgrade(db, e) < 0)
		return -1;
	*out = TAKE(db);
	return 0;
}
