#include "store/replays.h"

#include "store/tables.h"

const char replay_tables_1[] =
	"CREATE TABLE replays ("
	" scope TEXT PRIMARY KEY, request TEXT NOT NULL,"
	" status INTEGER NOT NULL, answer TEXT, expires_at BIGINT NOT NULL);"
	"CREATE INDEX replays_expiring ON replays (expires_at);";

int replay_row_get(struct db *db, int64_t now, struct arena *a,
		   struct replay_row *out, struct err *e)
{
	struct db_row *r = NULL;

	if (db_select(
		    db,
		    DB_SQL("SELECT request, status, answer, expires_at FROM replays"
			   " WHERE scope = $1 AND expires_at > $2",
			   DB_TEXT(out->scope), DB_INT(now)),
		    a, &r, e) < 0)
		return -1;
	if (r != NULL)
		*out = (struct replay_row){out->scope, r->at[0].text,
					   r->at[1].number, r->at[2].text,
					   r->at[3].number};
	return 0;
}

int replay_row_put(struct db *db, const struct replay_row *r, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO replays VALUES ($1, $2, $3, $4, $5)"
		       " ON CONFLICT (scope) DO UPDATE SET request = $2, status = $3, answer = $4, expires_at = $5",
		       DB_TEXT(r->scope), DB_TEXT(r->request),
		       DB_INT(r->status), DB_TEXT(r->answer),
		       DB_INT(r->expires_at)),
		e);
}

int replay_row_tidy(struct db *db, int64_t now, struct err *e)
{
	return db_apply(db,
			DB_SQL("DELETE FROM replays WHERE expires_at <= $1",
			       DB_INT(now)),
			e);
}
