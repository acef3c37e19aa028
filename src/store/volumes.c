#include "store/volumes.h"

#define SELECT "SELECT id, tenant, name, salt FROM volumes"

const char volume_tables_1[] =
	"CREATE TABLE volumes ("
	" id TEXT PRIMARY KEY, tenant TEXT NOT NULL, name TEXT,"
	" salt TEXT NOT NULL, UNIQUE (tenant, name));"
	"CREATE INDEX sandboxes_with_volumes ON sandboxes (tenant)"
	" WHERE volumes IS NOT NULL;";

static int select_rows(struct db *db, const struct db_statement *st,
		       struct arena *a, struct volume_row **out, struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(db, st, a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct volume_row){r->at[0].text, r->at[1].text,
					    r->at[2].text, r->at[3].text};
	}
	return 0;
}

int volume_row_insert(struct db *db, const struct volume_row *row,
		      struct err *e)
{
	return db_apply(db,
			DB_SQL("INSERT INTO volumes VALUES ($1, $2, $3, $4)",
			       DB_TEXT(row->id), DB_TEXT(row->tenant),
			       DB_TEXT(row->name), DB_TEXT(row->salt)),
			e);
}

int volume_row_get(struct db *db, const char *id, struct arena *a,
		   struct volume_row **out, struct err *e)
{
	return select_rows(db,
			   DB_SQL(SELECT " WHERE id = $1 AND name IS NOT NULL",
				  DB_TEXT(id)),
			   a, out, e);
}

int volume_row_named(struct db *db, const char *tenant, const char *name,
		     struct arena *a, struct volume_row **out, struct err *e)
{
	return select_rows(db,
			   DB_SQL(SELECT " WHERE tenant = $1 AND name = $2",
				  DB_TEXT(tenant), DB_TEXT(name)),
			   a, out, e);
}

int volume_row_list(struct db *db, const char *tenant, struct arena *a,
		    struct volume_row **out, struct err *e)
{
	return select_rows(
		db,
		DB_SQL(SELECT
		       " WHERE tenant = $1 AND name IS NOT NULL ORDER BY id",
		       DB_TEXT(tenant)),
		a, out, e);
}

int volume_row_condemn(struct db *db, const char *id, struct err *e)
{
	return db_apply(db,
			DB_SQL("UPDATE volumes SET name = NULL WHERE id = $1",
			       DB_TEXT(id)),
			e);
}

int volume_row_condemned(struct db *db, struct arena *a,
			 struct volume_row **out, struct err *e)
{
	return select_rows(db, DB_SQL(SELECT " WHERE name IS NULL LIMIT 256"),
			   a, out, e);
}

int volume_row_delete(struct db *db, const char *id, struct err *e)
{
	return db_apply(
		db, DB_SQL("DELETE FROM volumes WHERE id = $1", DB_TEXT(id)),
		e);
}

int volume_holder(struct db *db, const struct volume_row *volume,
		  const char *except, struct arena *a, struct sandbox_row **out,
		  struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	/* No text in the JSON can hold a bare quote. */
	if (db_select(
		    db,
		    DB_SQL("SELECT id FROM sandboxes WHERE tenant = $1"
			   " AND volumes IS NOT NULL"
			   " AND volumes LIKE '%\"id\":\"' || $2 || '\"%'"
			   " AND id <> $3 AND aim < $4"
			   " ORDER BY runtime IN ('auto', 'namespace'), id LIMIT 1",
			   DB_TEXT(volume->tenant), DB_TEXT(volume->id),
			   DB_TEXT(except), DB_INT(SANDBOX_FAILED)),
		    a, &r, e) < 0)
		return -1;
	return r != NULL ? sandbox_row_get(db, r->at[0].text, a, out, e) : 0;
}

int volume_key_hash(struct db *db, const char *tenant, const char *key_id,
		    struct arena *a, const char **out, struct err *e)
{
	struct db_row *r = NULL;

	if (db_select(
		    db,
		    DB_SQL("SELECT hash FROM api_keys"
			   " WHERE tenant = $1 AND id = $2 AND revoked_at = 0",
			   DB_TEXT(tenant), DB_TEXT(key_id)),
		    a, &r, e) < 0)
		return -1;
	*out = r != NULL ? r->at[0].text : NULL;
	return 0;
}
