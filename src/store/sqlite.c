#include "base/mem.h"
#include "store/store.h"
#include "store/tables.h"

#define BUSY_MS 5000
#define VALUE_MAX (256 * 1024) /* of one row, however the file was altered */

/*
 * A rollback journal, not a write-ahead log: readers then touch no other file,
 * and no old copy of a deleted row lingers beside the store.
 */
#define SETTINGS                                                               \
	"PRAGMA secure_delete = ON;"                                           \
	"PRAGMA synchronous = EXTRA;"                                          \
	"PRAGMA temp_store = MEMORY;"                                          \
	"PRAGMA trusted_schema = OFF;"

#define SELECT_SECRETS "SELECT name, id, hosts, sealed, source FROM secrets "

static const struct schema_step steps[] = {
	{{
		"CREATE TABLE ca_seed ("
		" id INTEGER PRIMARY KEY CHECK (id = 1),"
		" sealed BLOB NOT NULL);"
		"CREATE TABLE secrets ("
		" tenant TEXT NOT NULL,"
		" name TEXT NOT NULL,"
		" id TEXT NOT NULL,"
		" hosts TEXT NOT NULL,"
		" sealed BLOB NOT NULL,"
		" PRIMARY KEY (tenant, name),"
		" UNIQUE (tenant, id));",
	}},
	{{"ALTER TABLE secrets ADD COLUMN source TEXT NOT NULL DEFAULT '';"}},
};

const struct schema secrets_schema = {0x4169726c /* "Airl" */, steps,
				      ARRAY_LEN(steps)};

struct sqlite_store {
	struct store base;
	sqlite3 *db;
	char *path;
};

/* The texts are ?1, ?2 and so on. The blob, if there is one, follows them. */
struct statement {
	const char *sql;
	const char *texts[5];
	struct slice blob;
};

static struct sqlite_store *self(struct store *s)
{
	return CONTAINER_OF(s, struct sqlite_store, base);
}

static int failed(struct store *s, struct err *e)
{
	return err_set(e, ERR_FAILED, "%s: %s", self(s)->path,
		       sqlite3_errmsg(self(s)->db));
}

static void finalizep(sqlite3_stmt **q)
{
	sqlite3_finalize(*q);
}

static bool prepare(struct store *s, const struct statement *st,
		    sqlite3_stmt **q)
{
	int status = sqlite3_prepare_v2(self(s)->db, st->sql, -1, q, NULL);
	int n = 0;

	for (; n < (int)ARRAY_LEN(st->texts) && st->texts[n] != NULL; n++)
		if (status == SQLITE_OK)
			status = sqlite3_bind_text(*q, n + 1, st->texts[n], -1,
						   SQLITE_STATIC);
	if (status == SQLITE_OK && st->blob.len > 0)
		status = sqlite3_bind_blob64(*q, n + 1, st->blob.ptr,
					     st->blob.len, SQLITE_STATIC);
	return status == SQLITE_OK;
}

static int change(struct store *s, const struct statement *st, struct err *e)
{
	AUTO(finalizep) sqlite3_stmt *q = NULL;

	if (!prepare(s, st, &q) || sqlite3_step(q) != SQLITE_DONE)
		return failed(s, e);
	return 0;
}

/* Valid until the next step. */
static struct slice column(sqlite3_stmt *q, int index)
{
	const void *bytes = sqlite3_column_blob(q, index);

	return slice_of(bytes, (size_t)sqlite3_column_bytes(q, index));
}

static int seed_get(struct store *s, struct arena *a, struct slice *sealed,
		    struct err *e)
{
	static const struct statement st = {
		"SELECT (SELECT sealed FROM ca_seed),"
		" EXISTS (SELECT 1 FROM secrets)"};
	AUTO(finalizep) sqlite3_stmt *q = NULL;

	if (!prepare(s, &st, &q) || sqlite3_step(q) != SQLITE_ROW)
		return failed(s, e);
	if (sqlite3_column_type(q, 0) != SQLITE_NULL) {
		*sealed = arena_copy(a, column(q, 0));
		return 0;
	}
	if (sqlite3_column_int(q, 1) != 0)
		return err_set(e, ERR_FAILED,
			       "%s is damaged: it has secrets but no CA seed; "
			       "restore it from a backup",
			       self(s)->path);
	return err_set(e, ERR_NOT_FOUND, "%s is empty", self(s)->path);
}

static int seed_put(struct store *s, struct slice sealed, struct err *e)
{
	struct statement st = {"INSERT INTO ca_seed VALUES (1, ?1)",
			       .blob = sealed};

	return change(s, &st, e);
}

static int select_secrets(struct store *s, const struct statement *st,
			  struct arena *a, struct secret_row **out,
			  struct err *e)
{
	AUTO(finalizep) sqlite3_stmt *q = NULL;
	int status = SQLITE_OK;

	*out = NULL;
	if (!prepare(s, st, &q))
		return failed(s, e);
	while ((status = sqlite3_step(q)) == SQLITE_ROW) {
		struct secret_row *row = arena_alloc(a, 1, sizeof(*row));

		row->name = arena_str(a, column(q, 0));
		row->id = arena_str(a, column(q, 1));
		row->hosts = arena_str(a, column(q, 2));
		row->sealed = arena_copy(a, column(q, 3));
		row->source = arena_str(a, column(q, 4));
		*out = row;
		out = &row->next;
	}
	return status == SQLITE_DONE ? 0 : failed(s, e);
}

static int secret_get(struct store *s, const char *tenant, const char *key,
		      struct arena *a, struct secret_row **out, struct err *e)
{
	struct statement st = {SELECT_SECRETS
			       "WHERE (tenant = ?1 AND name = ?2)"
			       " OR (tenant = ?1 AND id = ?2) LIMIT 1",
			       {tenant, key}};

	return select_secrets(s, &st, a, out, e);
}

static int secret_list(struct store *s, const char *tenant, struct arena *a,
		       struct secret_row **out, struct err *e)
{
	struct statement st = {SELECT_SECRETS "WHERE tenant = ?1 ORDER BY name",
			       {tenant}};

	return select_secrets(s, &st, a, out, e);
}

static int secret_put(struct store *s, const char *tenant,
		      const struct secret_row *row, struct err *e)
{
	struct statement st = {
		"INSERT INTO secrets (tenant, name, id, hosts, source, sealed)"
		" VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (tenant, name)"
		" DO UPDATE SET id = ?3, hosts = ?4, source = ?5, sealed = ?6",
		{tenant, row->name, row->id, row->hosts,
		 row->source != NULL ? row->source : ""},
		row->sealed,
	};

	return change(s, &st, e);
}

static int secret_delete(struct store *s, const char *tenant, const char *name,
			 struct err *e)
{
	struct statement st = {
		"DELETE FROM secrets WHERE tenant = ?1 AND name = ?2",
		{tenant, name}};

	return change(s, &st, e);
}

/* As rows with only a name. */
static int list_tenants(struct store *s, struct arena *a,
			struct secret_row **out, struct err *e)
{
	static const struct statement st = {
		"SELECT DISTINCT tenant, '', '', '', '' FROM secrets ORDER BY tenant"};

	return select_secrets(s, &st, a, out, e);
}

static int visit_all(struct store *s, store_visit_fn *visit, void *owner,
		     struct err *e)
{
	AUTO(arena_fini) struct arena names = {0};
	struct secret_row *tenant = NULL, *row = NULL;

	if (list_tenants(s, &names, &tenant, e) < 0)
		return -1;
	for (; tenant != NULL; tenant = tenant->next) {
		AUTO(arena_fini) struct arena rows = {0};

		if (secret_list(s, tenant->name, &rows, &row, e) < 0)
			return -1;
		for (; row != NULL; row = row->next)
			if (visit(owner, tenant->name, row, e) < 0)
				return -1;
	}
	return 0;
}

static int begin(struct store *s, UNUSED enum store_voice voice, struct err *e)
{
	return change(s, &(struct statement){"BEGIN IMMEDIATE"}, e);
}

static int end(struct store *s, int result, struct err *e)
{
	if (result == 0 && change(s, &(struct statement){"COMMIT"}, e) == 0)
		return 0;
	sqlite3_exec(self(s)->db, "ROLLBACK", NULL, NULL, NULL);
	return -1;
}

static int reseal(struct store *s, struct slice seed, store_visit_fn *visit,
		  void *owner, struct err *e)
{
	struct statement st = {"UPDATE ca_seed SET sealed = ?1", .blob = seed};

	if (begin(s, STORE_QUIET, e) < 0)
		return -1;
	return end(s,
		   change(s, &st, e) < 0 ? -1 : visit_all(s, visit, owner, e),
		   e);
}

/* A state folder has one vault. */
static int claim(UNUSED struct store *s, UNUSED const char *tenant,
		 UNUSED const char *name, UNUSED struct err *e)
{
	return 1;
}

static void disclaim(UNUSED struct store *s, UNUSED const char *tenant,
		     UNUSED const char *name)
{
}

static void store_free(struct store *s)
{
	sqlite3_close(self(s)->db);
	free(self(s)->path);
	free(self(s));
}

static const struct store_ops sqlite_ops = {
	.seed_get = seed_get,
	.seed_put = seed_put,
	.secret_get = secret_get,
	.secret_list = secret_list,
	.secret_put = secret_put,
	.secret_delete = secret_delete,
	.visit_all = visit_all,
	.reseal = reseal,
	.begin = begin,
	.end = end,
	.claim = claim,
	.disclaim = disclaim,
	.free = store_free,
};

static int open_db(struct sqlite_store *s, struct err *e)
{
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE |
		    SQLITE_OPEN_NOMUTEX;

	if (sqlite3_open_v2(s->path, &s->db, flags, NULL) != SQLITE_OK)
		return err_sqlite(e, s->db);
	sqlite3_busy_timeout(s->db, BUSY_MS);
	sqlite3_limit(s->db, SQLITE_LIMIT_LENGTH, VALUE_MAX);
	if (sqlite3_exec(s->db, SETTINGS, NULL, NULL, NULL) != SQLITE_OK)
		return err_sqlite(e, s->db);
	return schema_upgrade(s->db, &secrets_schema, e);
}

int store_open_sqlite(const char *path, struct store **out, struct err *e)
{
	struct sqlite_store *s = NEW(struct sqlite_store);

	s->base.ops = &sqlite_ops;
	s->path = xstrdup(path);
	if (open_db(s, e) < 0) {
		store_free(&s->base);
		return err_wrap(e, "%s", path);
	}
	*out = &s->base;
	return 0;
}
