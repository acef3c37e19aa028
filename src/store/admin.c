#include "store/admin.h"

#include "store/tables.h"

const char admin_tables_1[] =
	"CREATE TABLE tenants ("
	" name TEXT PRIMARY KEY,"
	" sandboxes BIGINT, vcpu BIGINT, memory_mib BIGINT, disk_mib BIGINT,"
	" secrets BIGINT, profiles BIGINT, snapshots BIGINT, volumes BIGINT);"
	"CREATE TABLE api_keys ("
	" id TEXT PRIMARY KEY,"
	" hash TEXT NOT NULL UNIQUE,"
	" tenant TEXT NOT NULL REFERENCES tenants (name),"
	" name TEXT NOT NULL,"
	" created_at BIGINT NOT NULL, revoked_at BIGINT NOT NULL DEFAULT 0,"
	" templates TEXT, policy TEXT, ceiling TEXT, actions TEXT,"
	" webhook_url TEXT, defaults_only TEXT, all_metrics TEXT);"
	"CREATE TABLE egress_profiles ("
	" tenant TEXT NOT NULL, name TEXT NOT NULL,"
	" is_default BIGINT NOT NULL,"
	" allow TEXT NOT NULL, exemptions TEXT NOT NULL,"
	" created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,"
	" PRIMARY KEY (tenant, name));"
	"CREATE INDEX default_profiles"
	" ON egress_profiles (tenant, is_default, name);";

#define SELECT_KEYS                                                            \
	"SELECT id, tenant, name, created_at, revoked_at, templates, policy,"  \
	" ceiling, actions, webhook_url, defaults_only, all_metrics"           \
	" FROM api_keys"

static int read_keys(struct db *db, const struct db_statement *st,
		     struct arena *a, struct key_row **out, struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(db, st, a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct key_row){r->at[0].text, r->at[1].text,
					 r->at[2].text, r->at[3].number,
					 r->at[4].number};
		for (size_t i = 0; i < TERMS; i++)
			(*out)->terms.json[i] = r->at[5 + i].text;
	}
	return 0;
}

int key_row_by_hash(struct db *db, const char *hash, struct arena *a,
		    struct key_row **out, struct err *e)
{
	return read_keys(db,
			 DB_SQL(SELECT_KEYS " WHERE hash = $1", DB_TEXT(hash)),
			 a, out, e);
}

int key_row_list(struct db *db, struct arena *a, struct key_row **out,
		 struct err *e)
{
	return read_keys(db, DB_SQL(SELECT_KEYS " ORDER BY created_at, id"), a,
			 out, e);
}

static int change(struct db *db, const struct db_statement *st, struct err *e)
{
	return db_change(db, st, e) < 0 ? -1 : 0;
}

int key_row_update(struct db *db, const struct key_row *row, struct err *e)
{
	const char *const *json = row->terms.json;

	return change(
		db,
		DB_SQL("UPDATE api_keys SET revoked_at = $1, templates = $2,"
		       " policy = $3, ceiling = $4, actions = $5,"
		       " webhook_url = $6, defaults_only = $7,"
		       " all_metrics = $8 WHERE id = $9",
		       DB_INT(row->revoked_at), DB_TEXT(json[TERM_TEMPLATE]),
		       DB_TEXT(json[TERM_POLICY]), DB_TEXT(json[TERM_CEILING]),
		       DB_TEXT(json[TERM_ACTION]),
		       DB_TEXT(json[TERM_WEBHOOK_URL]),
		       DB_TEXT(json[TERM_DEFAULTS_ONLY]),
		       DB_TEXT(json[TERM_ALL_METRICS]), DB_TEXT(row->id)),
		e);
}

int key_row_insert(struct db *db, const struct key_row *row, const char *hash,
		   struct err *e)
{
	if (change(db,
		   DB_SQL("INSERT INTO tenants (name) VALUES ($1)"
			  " ON CONFLICT DO NOTHING",
			  DB_TEXT(row->tenant)),
		   e) < 0 ||
	    change(db,
		   DB_SQL("INSERT INTO api_keys"
			  " (id, hash, tenant, name, created_at)"
			  " VALUES ($1, $2, $3, $4, $5)",
			  DB_TEXT(row->id), DB_TEXT(hash), DB_TEXT(row->tenant),
			  DB_TEXT(row->name), DB_INT(row->created_at)),
		   e) < 0)
		return -1;
	return key_row_update(db, row, e);
}

#define SELECT_TENANTS                                                         \
	"SELECT name, sandboxes, vcpu, memory_mib, disk_mib, secrets,"         \
	" profiles, snapshots, volumes FROM tenants"

/* r may be NULL. */
static void read_quotas(const struct db_row *r, struct tenant_row *out)
{
	for (size_t i = 0; i < QUOTAS; i++)
		out->quotas[i] = r != NULL && r->at[1 + i].type == DB_IS_INT
					 ? r->at[1 + i].number
					 : QUOTA_UNSET;
}

int tenant_row_get(struct db *db, const char *name, struct tenant_row *out,
		   struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL(SELECT_TENANTS " WHERE name = $1", DB_TEXT(name)),
		      &a, &r, e) < 0)
		return -1;
	*out = (struct tenant_row){name};
	read_quotas(r, out);
	return 0;
}

int tenant_row_list(struct db *db, struct arena *a, struct tenant_row **out,
		    struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(db, DB_SQL(SELECT_TENANTS " ORDER BY name"), a, &r, e) <
	    0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		(*out)->name = r->at[0].text;
		read_quotas(r, *out);
	}
	return 0;
}

int tenant_row_put(struct db *db, const struct tenant_row *row, struct err *e)
{
	struct db_value q[QUOTAS];

	for (size_t i = 0; i < QUOTAS; i++)
		q[i] = row->quotas[i] != QUOTA_UNSET ? DB_INT(row->quotas[i])
						     : DB_TEXT(NULL);
	return change(
		db,
		DB_SQL("INSERT INTO tenants"
		       " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)"
		       " ON CONFLICT (name) DO UPDATE SET sandboxes = $2,"
		       " vcpu = $3, memory_mib = $4, disk_mib = $5,"
		       " secrets = $6, profiles = $7, snapshots = $8,"
		       " volumes = $9",
		       DB_TEXT(row->name), q[QUOTA_SANDBOXES], q[QUOTA_VCPU],
		       q[QUOTA_MEMORY_MIB], q[QUOTA_DISK_MIB], q[QUOTA_SECRETS],
		       q[QUOTA_PROFILES], q[QUOTA_SNAPSHOTS], q[QUOTA_VOLUMES]),
		e);
}

#define SELECT_PROFILES                                                        \
	"SELECT tenant, name, is_default, allow, exemptions, created_at,"      \
	" updated_at FROM egress_profiles WHERE tenant = $1"

static int read_profiles(struct db *db, const struct db_statement *st,
			 struct arena *a, struct profile_row **out,
			 struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(db, st, a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct profile_row){
			r->at[0].text,	r->at[1].text, r->at[2].number != 0,
			r->at[3].text,	r->at[4].text, r->at[5].number,
			r->at[6].number};
	}
	return 0;
}

int profile_row_get(struct db *db, const char *tenant, const char *name,
		    struct arena *a, struct profile_row **out, struct err *e)
{
	return read_profiles(db,
			     DB_SQL(SELECT_PROFILES " AND name = $2",
				    DB_TEXT(tenant), DB_TEXT(name)),
			     a, out, e);
}

int profile_row_list(struct db *db, const char *tenant, const char *after,
		     size_t most, struct arena *a, struct profile_row **out,
		     struct err *e)
{
	return read_profiles(
		db,
		DB_SQL(SELECT_PROFILES " AND name > $2 ORDER BY name LIMIT $3",
		       DB_TEXT(tenant), DB_TEXT(after), DB_INT(most)),
		a, out, e);
}

int profile_row_defaults(struct db *db, const char *tenant, struct arena *a,
			 struct profile_row **out, struct err *e)
{
	return read_profiles(db,
			     DB_SQL(SELECT_PROFILES
				    " AND is_default = 1 ORDER BY name",
				    DB_TEXT(tenant)),
			     a, out, e);
}

int profile_row_put(struct db *db, const struct profile_row *row, struct err *e)
{
	return change(db,
		      DB_SQL("INSERT INTO egress_profiles"
			     " VALUES ($1, $2, $3, $4, $5, $6, $7)"
			     " ON CONFLICT (tenant, name) DO UPDATE SET"
			     " is_default = $3, allow = $4, exemptions = $5,"
			     " updated_at = $7",
			     DB_TEXT(row->tenant), DB_TEXT(row->name),
			     DB_INT(row->is_default), DB_TEXT(row->allow),
			     DB_TEXT(row->exemptions), DB_INT(row->created_at),
			     DB_INT(row->updated_at)),
		      e);
}

int profile_row_delete(struct db *db, const char *tenant, const char *name,
		       struct err *e)
{
	return db_change(db,
			 DB_SQL("DELETE FROM egress_profiles"
				" WHERE tenant = $1 AND name = $2",
				DB_TEXT(tenant), DB_TEXT(name)),
			 e);
}

int profile_row_count(struct db *db, const char *tenant, int64_t *out,
		      struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL("SELECT COUNT(*) FROM egress_profiles"
			     " WHERE tenant = $1",
			     DB_TEXT(tenant)),
		      &a, &r, e) < 0)
		return -1;
	*out = r->at[0].number;
	return 0;
}
