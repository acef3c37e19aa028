#include "store/sessions.h"

#include "store/tables.h"

const char session_tables_1[] =
	"CREATE TABLE sessions ("
	" serial INTEGER PRIMARY KEY,"
	" id TEXT NOT NULL UNIQUE,"
	" sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	" kind INTEGER NOT NULL, revoked INTEGER, attachments BIGINT,"
	" token_hash TEXT NOT NULL UNIQUE, token_expires_at BIGINT,"
	" created_at BIGINT, updated_at BIGINT,"
	" port INTEGER, protocol TEXT, path TEXT, run_as TEXT,"
	" is_recursive INTEGER);"
	"CREATE INDEX sessions_of_sandbox ON sessions"
	" (sandbox_id, serial, kind, revoked, token_expires_at);"
	"CREATE INDEX sessions_expiring ON sessions (token_expires_at);"
	"CREATE TABLE exposures ("
	" sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,"
	" port INTEGER NOT NULL, is_open INTEGER, is_public INTEGER,"
	" created_at BIGINT, updated_at BIGINT,"
	" PRIMARY KEY (sandbox_id, port));";

#define SESSION_COLUMNS                                                        \
	"id, sandbox_id, kind, revoked, attachments, token_hash,"              \
	" token_expires_at, created_at, updated_at, port, protocol, path,"     \
	" run_as, is_recursive"
#define SELECT_SESSION "SELECT serial, " SESSION_COLUMNS " FROM sessions "

int session_row_insert(struct db *db, const struct session_row *row,
		       struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO sessions (" SESSION_COLUMNS ") VALUES"
		       " ($1, $2, $3, 0, 0, $4, $5, $6, $6, $7, $8, $9, $10, $11)",
		       DB_TEXT(row->id), DB_TEXT(row->sandbox_id),
		       DB_INT(row->kind), DB_TEXT(row->token_hash),
		       DB_INT(row->token_expires_at), DB_INT(row->created_at),
		       DB_INT(row->port), DB_TEXT(row->protocol),
		       DB_TEXT(row->path), DB_TEXT(row->user),
		       DB_INT(row->recursive)),
		e);
}

int session_row_update(struct db *db, const struct session_row *row,
		       struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE sessions SET revoked = $1, attachments = $2,"
		       " token_hash = $3, token_expires_at = $4,"
		       " updated_at = $5 WHERE id = $6",
		       DB_INT(row->revoked), DB_INT(row->attachments),
		       DB_TEXT(row->token_hash), DB_INT(row->token_expires_at),
		       DB_INT(row->updated_at), DB_TEXT(row->id)),
		e);
}

static void read_session(const struct db_value *v, struct session_row *row)
{
	row->serial = v++->number;
	row->id = v++->text;
	row->sandbox_id = v++->text;
	row->kind = (enum session_kind)v++->number;
	row->revoked = v++->number != 0;
	row->attachments = v++->number;
	row->token_hash = v++->text;
	row->token_expires_at = v++->number;
	row->created_at = v++->number;
	row->updated_at = v++->number;
	row->port = v++->number;
	row->protocol = v++->text;
	row->path = v++->text;
	row->user = v++->text;
	row->recursive = v->number != 0;
}

static int select_sessions(struct db *db, const struct db_statement *st,
			   struct arena *a, struct session_row **out,
			   struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(db, st, a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		read_session(rows->at, *out);
		if ((*out)->kind >= SESSION_KINDS)
			return err_set(e, ERR_FAILED,
				       "session %s is of an unknown kind",
				       (*out)->id);
	}
	return 0;
}

int session_row_get(struct db *db, const char *id, struct arena *a,
		    struct session_row **out, struct err *e)
{
	return select_sessions(
		db, DB_SQL(SELECT_SESSION "WHERE id = $1", DB_TEXT(id)), a, out,
		e);
}

int session_row_of_token(struct db *db, const char *token_hash, struct arena *a,
			 struct session_row **out, struct err *e)
{
	return select_sessions(db,
			       DB_SQL(SELECT_SESSION "WHERE token_hash = $1",
				      DB_TEXT(token_hash)),
			       a, out, e);
}

int session_row_list(struct db *db, const struct session_filter *f,
		     struct arena *a, struct session_row **out, struct err *e)
{
	return select_sessions(
		db,
		DB_SQL(SELECT_SESSION
		       "WHERE sandbox_id = $1 AND serial < $2"
		       " AND $3 IN (kind, -1) ORDER BY serial DESC LIMIT $4",
		       DB_TEXT(f->sandbox_id), DB_INT(f->below_serial),
		       DB_INT(f->kind), DB_INT(f->most)),
		a, out, e);
}

int session_row_expire(struct db *db, int64_t before, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("DELETE FROM sessions WHERE token_expires_at < $1",
		       DB_INT(before)),
		e);
}

int session_row_delete(struct db *db, const char *id, struct err *e)
{
	return db_apply(
		db, DB_SQL("DELETE FROM sessions WHERE id = $1", DB_TEXT(id)),
		e);
}

/* With the time as $2, and the first kind that is no command as $3. */
#define IS_INVITING "(kind >= $3 AND revoked = 0 AND token_expires_at > $2)"

int session_row_count(struct db *db, const char *sandbox_id, int64_t now,
		      struct session_count *out, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *row = NULL;

	if (db_select(
		    db,
		    DB_SQL("SELECT COUNT(*), COUNT(*) FILTER (WHERE " IS_INVITING
			   ") FROM sessions WHERE sandbox_id = $1",
			   DB_TEXT(sandbox_id), DB_INT(now),
			   DB_INT(SESSION_FILE_WATCH)),
		    &a, &row, e) < 0)
		return -1;
	*out = (struct session_count){row->at[0].number, row->at[1].number};
	return 0;
}

int session_row_list_old(struct db *db, const char *sandbox_id, int64_t now,
			 size_t spared, struct arena *a, struct db_row **ids,
			 struct err *e)
{
	return db_select(db,
			 DB_SQL("SELECT id FROM sessions WHERE sandbox_id = $1"
				" AND NOT " IS_INVITING
				" ORDER BY serial DESC LIMIT 10000 OFFSET $4",
				DB_TEXT(sandbox_id), DB_INT(now),
				DB_INT(SESSION_FILE_WATCH), DB_INT(spared)),
			 a, ids, e);
}

int exposure_row_put(struct db *db, const char *sandbox_id,
		     const struct exposure_row *row, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO exposures (sandbox_id, port, is_open,"
		       " is_public, created_at, updated_at)"
		       " VALUES ($1, $2, $3, $4, $5, $6)"
		       " ON CONFLICT (sandbox_id, port) DO UPDATE"
		       " SET is_open = $3, is_public = $4, updated_at = $6",
		       DB_TEXT(sandbox_id), DB_INT(row->port),
		       DB_INT(row->open), DB_INT(row->public),
		       DB_INT(row->created_at), DB_INT(row->updated_at)),
		e);
}

int exposure_row_list(struct db *db, const char *sandbox_id, int64_t port,
		      struct arena *a, struct exposure_row **out, struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(
		    db,
		    DB_SQL("SELECT port, is_open, is_public, created_at, updated_at"
			   " FROM exposures WHERE sandbox_id = $1"
			   " AND $2 IN (port, 0) ORDER BY port",
			   DB_TEXT(sandbox_id), DB_INT(port)),
		    a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		const struct db_value *v = rows->at;

		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct exposure_row){v[0].number, v[1].number != 0,
					      v[2].number != 0, v[3].number,
					      v[4].number};
	}
	return 0;
}
