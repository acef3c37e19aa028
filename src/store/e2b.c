#include "store/e2b.h"

#define COLUMNS                                                                \
	"sandbox_id, template_id, token, traffic_token, mask_host, settings, default_user, value_set"

const char e2b_tables_1[] =
	"CREATE TABLE e2b_sandboxes ("
	" sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,"
	" template_id TEXT NOT NULL, token TEXT NOT NULL, traffic_token TEXT,"
	" mask_host TEXT, settings TEXT NOT NULL,"
	" default_user TEXT, value_set TEXT, token_hash TEXT NOT NULL UNIQUE);"
	"CREATE INDEX e2b_sandboxes_values ON e2b_sandboxes (value_set);"
	"CREATE TABLE e2b_value_sets ("
	" id TEXT PRIMARY KEY, tenant TEXT NOT NULL, size INTEGER NOT NULL,"
	" held_until BIGINT NOT NULL);"
	"CREATE TABLE e2b_secrets ("
	" tenant TEXT NOT NULL, id TEXT NOT NULL, metadata TEXT NOT NULL,"
	" version BIGINT NOT NULL, created_at BIGINT NOT NULL,"
	" updated_at BIGINT NOT NULL, PRIMARY KEY (tenant, id));";

static int select_rows(struct db *db, const struct db_statement *st,
		       struct arena *a, struct e2b_row **out, struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(db, st, a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct e2b_row){r->at[0].text, r->at[1].text,
					 r->at[2].text, r->at[3].text,
					 r->at[4].text, r->at[5].text,
					 r->at[6].text, r->at[7].text};
	}
	return 0;
}

int e2b_row_insert(struct db *db, const struct e2b_row *r,
		   const char *token_hash, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO e2b_sandboxes VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
		       DB_TEXT(r->sandbox_id), DB_TEXT(r->template_id),
		       DB_TEXT(r->token), DB_TEXT(r->traffic_token),
		       DB_TEXT(r->mask_host), DB_TEXT(r->settings),
		       DB_TEXT(r->user), DB_TEXT(r->value_set),
		       DB_TEXT(token_hash)),
		e);
}

int e2b_row_update(struct db *db, const struct e2b_row *r, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE e2b_sandboxes SET settings = $2, value_set = $3 WHERE sandbox_id = $1",
		       DB_TEXT(r->sandbox_id), DB_TEXT(r->settings),
		       DB_TEXT(r->value_set)),
		e);
}

int e2b_row_get(struct db *db, const char *sandbox_id, struct arena *a,
		struct e2b_row **out, struct err *e)
{
	return select_rows(db,
			   DB_SQL("SELECT " COLUMNS
				  " FROM e2b_sandboxes WHERE sandbox_id = $1",
				  DB_TEXT(sandbox_id)),
			   a, out, e);
}

int e2b_row_by_token(struct db *db, const char *token_hash, struct arena *a,
		     struct e2b_row **out, struct err *e)
{
	return select_rows(db,
			   DB_SQL("SELECT " COLUMNS
				  " FROM e2b_sandboxes WHERE token_hash = $1",
				  DB_TEXT(token_hash)),
			   a, out, e);
}

int e2b_row_tokens(struct db *db, struct arena *a, struct e2b_row **out,
		   struct err *e)
{
	return select_rows(
		db,
		DB_SQL("SELECT sandbox_id, NULL, token, NULL, NULL, NULL, NULL, NULL FROM e2b_sandboxes"),
		a, out, e);
}

int value_set_put(struct db *db, const struct value_set *s, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO e2b_value_sets VALUES ($1, $2, $3, $4)"
		       " ON CONFLICT (id) DO UPDATE SET held_until = $4",
		       DB_TEXT(s->id), DB_TEXT(s->tenant), DB_INT(s->count),
		       DB_INT(s->held_until)),
		e);
}

int value_set_delete(struct db *db, const char *id, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("DELETE FROM e2b_value_sets WHERE id = $1", DB_TEXT(id)),
		e);
}

int value_set_unused(struct db *db, int64_t now, struct arena *a,
		     struct value_set **out, struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(
		    db,
		    DB_SQL("SELECT id, tenant, size FROM e2b_value_sets"
			   " WHERE held_until <= $1 AND NOT EXISTS"
			   " (SELECT 1 FROM e2b_sandboxes WHERE value_set = id)"
			   " LIMIT 256",
			   DB_INT(now)),
		    a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct value_set){r->at[0].text, r->at[1].text,
					   r->at[2].number};
	}
	return 0;
}

int secret_note_get(struct db *db, struct arena *a, struct secret_note *n,
		    struct err *e)
{
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL("SELECT metadata, version, created_at, updated_at"
			     " FROM e2b_secrets WHERE tenant = $1 AND id = $2",
			     DB_TEXT(n->tenant), DB_TEXT(n->id)),
		      a, &r, e) < 0)
		return -1;
	if (r != NULL)
		*n = (struct secret_note){n->tenant,	   n->id,
					  r->at[0].text,   r->at[1].number,
					  r->at[2].number, r->at[3].number};
	return 0;
}

int secret_note_put(struct db *db, const struct secret_note *n, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO e2b_secrets VALUES ($1, $2, $3, $4, $5, $6)"
		       " ON CONFLICT (tenant, id) DO UPDATE"
		       " SET metadata = $3, version = $4, updated_at = $6",
		       DB_TEXT(n->tenant), DB_TEXT(n->id), DB_TEXT(n->metadata),
		       DB_INT(n->version), DB_INT(n->created_at),
		       DB_INT(n->updated_at)),
		e);
}

int secret_note_delete(struct db *db, const struct secret_note *n,
		       struct err *e)
{
	return db_apply(
		db,
		DB_SQL("DELETE FROM e2b_secrets WHERE tenant = $1 AND id = $2",
		       DB_TEXT(n->tenant), DB_TEXT(n->id)),
		e);
}
