#include "store/e2b.h"

#define COLUMNS                                                                \
	"sandbox_id, template_id, token, traffic_token, mask_host, settings"

const char e2b_tables_1[] =
	"CREATE TABLE e2b_sandboxes ("
	" sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes ON DELETE CASCADE,"
	" template_id TEXT NOT NULL, token TEXT NOT NULL, traffic_token TEXT,"
	" mask_host TEXT, settings TEXT NOT NULL,"
	" token_hash TEXT NOT NULL UNIQUE);";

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
					 r->at[4].text, r->at[5].text};
	}
	return 0;
}

int e2b_row_insert(struct db *db, const struct e2b_row *r,
		   const char *token_hash, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("INSERT INTO e2b_sandboxes VALUES ($1, $2, $3, $4, $5, $6, $7)",
		       DB_TEXT(r->sandbox_id), DB_TEXT(r->template_id),
		       DB_TEXT(r->token), DB_TEXT(r->traffic_token),
		       DB_TEXT(r->mask_host), DB_TEXT(r->settings),
		       DB_TEXT(token_hash)),
		e);
}

int e2b_row_update(struct db *db, const struct e2b_row *r, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE e2b_sandboxes SET settings = $2 WHERE sandbox_id = $1",
		       DB_TEXT(r->sandbox_id), DB_TEXT(r->settings)),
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
		DB_SQL("SELECT sandbox_id, NULL, token, NULL, NULL, NULL FROM e2b_sandboxes"),
		a, out, e);
}
