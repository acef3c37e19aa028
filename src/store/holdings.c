#include "store/holdings.h"

#define HELD "holdings h JOIN sandboxes s ON s.id = h.sandbox_id "
#define SELECT_HELD "SELECT s.id, s.ephemeral FROM " HELD

int holding_insert(struct db *db, const char *id, const char *term,
		   int64_t memory_mib, struct err *e)
{
	return db_apply(db,
			DB_SQL("INSERT INTO holdings VALUES ($1, $2, 1, 0, $3)",
			       DB_TEXT(id), DB_TEXT(term), DB_INT(memory_mib)),
			e);
}

int holding_get(struct db *db, const char *id, struct arena *a,
		struct holding *out, struct err *e)
{
	struct db_row *r = NULL;

	*out = (struct holding){0};
	if (db_select(db,
		      DB_SQL("SELECT term, awake, lost FROM holdings"
			     " WHERE sandbox_id = $1",
			     DB_TEXT(id)),
		      a, &r, e) < 0)
		return -1;
	if (r != NULL)
		*out = (struct holding){r->at[0].text, r->at[1].number != 0,
					r->at[2].number != 0};
	return 0;
}

int holding_move(struct db *db, const char *id, const char *term, struct err *e)
{
	return db_change(
		db,
		DB_SQL("UPDATE holdings h SET term = $2 FROM sandboxes s"
		       " WHERE h.sandbox_id = $1 AND s.id = $1"
		       " AND (h.term IS NULL OR s.has_keeper = 0)",
		       DB_TEXT(id), DB_TEXT(term)),
		e);
}

int holding_settle(struct db *db, const char *id, bool awake, struct err *e)
{
	return db_apply(db,
			DB_SQL("UPDATE holdings SET awake = $2, lost = 0"
			       " WHERE sandbox_id = $1",
			       DB_TEXT(id), DB_INT(awake)),
			e);
}

int holdings_orphan(struct db *db, const char *term, struct err *e)
{
	return db_apply(db,
			DB_SQL("UPDATE holdings h SET term = NULL,"
			       " lost = greatest(s.has_keeper, s.ephemeral)"
			       " FROM sandboxes s"
			       " WHERE h.term = $1 AND s.id = h.sandbox_id",
			       DB_TEXT(term)),
			e);
}

int holdings_take_in(struct db *db, int64_t *running, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(
		    db,
		    DB_SQL("WITH taken AS (INSERT INTO holdings"
			   " SELECT id, NULL, 0, greatest(has_keeper, ephemeral),"
			   " memory_mib FROM sandboxes s WHERE NOT EXISTS"
			   " (SELECT FROM holdings WHERE sandbox_id = s.id)"
			   " RETURNING sandbox_id) SELECT count(*) FROM taken"
			   " JOIN sandboxes ON id = sandbox_id"
			   " WHERE has_keeper = 1"),
		    &a, &r, e) < 0)
		return -1;
	*running = r->at[0].number;
	return 0;
}

int holdings_clear(struct db *db, struct err *e)
{
	return db_apply(db, DB_SQL("DELETE FROM holdings"), e);
}

int holdings_count(struct db *db, const char *term, struct holdings_count *out,
		   struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL("SELECT count(*), count(*) FILTER"
			     " (WHERE s.has_keeper = 1 OR s.ephemeral = 1)"
			     " FROM " HELD "WHERE h.term = $1",
			     DB_TEXT(term)),
		      &a, &r, e) < 0)
		return -1;
	*out = (struct holdings_count){r->at[0].number, r->at[1].number};
	return 0;
}

static int select_ids(struct db *db, const struct db_statement *st,
		      struct arena *a, struct sandbox_row **out, struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(db, st, a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		(*out)->id = rows->at[0].text;
		(*out)->ephemeral = rows->at[1].number != 0;
	}
	return 0;
}

int holdings_active(struct db *db, const char *term, struct arena *a,
		    struct sandbox_row **out, struct err *e)
{
	return select_ids(db,
			  DB_SQL(SELECT_HELD
				 "WHERE h.term = $1"
				 " AND (s.has_keeper = 1 OR s.ephemeral = 1)",
				 DB_TEXT(term)),
			  a, out, e);
}

int holdings_due(struct db *db, const char *term, int64_t now, struct arena *a,
		 struct sandbox_row **out, struct err *e)
{
	return select_ids(
		db,
		DB_SQL(SELECT_HELD
		       "WHERE h.term = $1 AND s.due_at > 0"
		       " AND s.due_at <= $2 ORDER BY s.due_at LIMIT 100",
		       DB_TEXT(term), DB_INT(now)),
		a, out, e);
}

int holdings_pending(struct db *db, const char *term, struct arena *a,
		     struct sandbox_row **out, struct err *e)
{
	return select_ids(
		db,
		DB_SQL("SELECT sandbox_id, 0 FROM holdings"
		       " WHERE term = $1 AND lost = 1 UNION"
		       " SELECT sandbox_id, 0 FROM operations o"
		       " JOIN holdings h USING (sandbox_id)"
		       " WHERE o.state < 2 AND h.term = $1 LIMIT 1000",
		       DB_TEXT(term)),
		a, out, e);
}

int holdings_orphaned(struct db *db, struct arena *a, struct sandbox_row **out,
		      struct err *e)
{
	return select_ids(db,
			  DB_SQL("SELECT sandbox_id, 0 FROM holdings"
				 " WHERE term IS NULL"
				 " ORDER BY awake DESC LIMIT 50"),
			  a, out, e);
}

#define SUSPEND_THAT(condition)                                                \
	"EXISTS (SELECT FROM operations o WHERE o.sandbox_id = s.id"           \
	" AND o.kind = $3 AND " condition ")"

int holdings_to_drain(struct db *db, const char *term, int64_t failed_since,
		      struct arena *a, struct sandbox_row **out, struct err *e)
{
	/* At random, so that those which cannot go do not hold up the rest. */
	return select_ids(
		db,
		/* clang-format off */
		DB_SQL("(" SELECT_HELD "WHERE h.term = $1 AND s.ephemeral = 0"
		       " AND s.has_keeper = 0"
		       " ORDER BY h.awake DESC, random() LIMIT 50) UNION ALL"
		       " (" SELECT_HELD "WHERE h.term = $1 AND s.ephemeral = 0"
		       " AND s.has_keeper = 1 AND NOT "
		       SUSPEND_THAT("o.state = $4 AND o.completed_at > $2")
		       " ORDER BY " SUSPEND_THAT("o.state < 2") " DESC, random()"
		       " LIMIT 8)",
		       DB_TEXT(term), DB_INT(failed_since),
		       DB_INT(OPERATION_SUSPEND), DB_INT(OPERATION_FAILED)),
		/* clang-format on */
		a, out, e);
}
