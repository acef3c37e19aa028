#include "store/snapshots.h"

#include "store/columns.h"
#include "store/tables.h"

/* clang-format off */
#define COLUMNS(X) \
	X(TEXT, tenant) X(TEXT, key_id) X(TEXT, sandbox_id) X(INT, state) \
	X(INT, tier) X(INT, listed) X(INT, purged) X(INT, files_only) \
	X(TEXT, label) X(TEXT, name) X(TEXT, failure) X(INT, size_bytes) \
	X(INT, stored_bytes) X(INT, pause_ms) X(INT, created_at) \
	X(INT, expires_at) X(TEXT, template) X(TEXT, template_source) \
	X(TEXT, template_tenant) X(TEXT, template_digest) X(TEXT, runtime) \
	X(INT, vcpu) X(INT, memory_mib) X(INT, disk_mib)

const char snapshot_tables_1[] =
	"CREATE TABLE snapshots (id TEXT PRIMARY KEY"
	COLUMNS(COLUMN_DEFINITION) ", env TEXT);"
	"CREATE INDEX snapshots_of_tenant ON snapshots (tenant, id);"
	"CREATE INDEX snapshots_of_sandbox ON snapshots (sandbox_id, id);"
	"CREATE INDEX snapshots_named ON snapshots (tenant, name);"
	"CREATE INDEX snapshots_expiring ON snapshots (listed, expires_at);";

#define NAMES "id" COLUMNS(COLUMN_NAME)
#define PLACES \
	"$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15," \
	" $16, $17, $18, $19, $20, $21, $22, $23, $24, $25, $26"
#define VALUES DB_TEXT(r->id), COLUMNS(COLUMN_VALUE) DB_TEXT(r->env)
/* clang-format on */

#define SELECT_WHOLE "SELECT " NAMES ", env FROM snapshots "
#define SELECT_SUMMARY "SELECT " NAMES ", NULL FROM snapshots "
#define IS_NO_HEAD                                                             \
	" NOT EXISTS (SELECT 1 FROM sandboxes WHERE head = snapshots.id)"

_Static_assert(SNAPSHOT_CREATING == 0 && SNAPSHOT_READY == 1 &&
		       SNAPSHOT_FAILED == 2 && TIER_KEPT == 1,
	       "stored, and in the statements below");

int snapshot_row_insert(struct db *db, const struct snapshot_row *r,
			struct err *e)
{
	return db_apply(
		db, DB_SQL("INSERT INTO snapshots VALUES (" PLACES ")", VALUES),
		e);
}

int snapshot_row_update(struct db *db, const struct snapshot_row *r,
			struct err *e)
{
	if (r->state == SNAPSHOT_READY && r->name != NULL &&
	    db_apply(db,
		     DB_SQL("UPDATE snapshots SET name = NULL"
			    " WHERE tenant = $1 AND name = $2 AND state = 1",
			    DB_TEXT(r->tenant), DB_TEXT(r->name)),
		     e) < 0)
		return -1;
	return db_apply(db,
			DB_SQL("UPDATE snapshots SET (" NAMES
			       ", env) = (" PLACES ") WHERE id = $1",
			       VALUES),
			e);
}

int snapshot_row_delete(struct db *db, const char *id, struct err *e)
{
	return db_apply(
		db, DB_SQL("DELETE FROM snapshots WHERE id = $1", DB_TEXT(id)),
		e);
}

static void read_snapshot(const struct db_value *v, struct snapshot_row *r)
{
	r->id = v++->text;
	COLUMNS(COLUMN_READ)
	r->env = v->text;
}

static int select_snapshots(struct db *db, const struct db_statement *st,
			    struct arena *a, struct snapshot_row **out,
			    struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(db, st, a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		read_snapshot(rows->at, *out);
	}
	return 0;
}

int snapshot_row_get(struct db *db, const char *id, struct arena *a,
		     struct snapshot_row **out, struct err *e)
{
	return select_snapshots(
		db, DB_SQL(SELECT_WHOLE "WHERE id = $1", DB_TEXT(id)), a, out,
		e);
}

int snapshot_row_named(struct db *db, const char *tenant, const char *name,
		       struct arena *a, struct snapshot_row **out,
		       struct err *e)
{
	return select_snapshots(db,
				DB_SQL(SELECT_WHOLE
				       "WHERE tenant = $1 AND name = $2"
				       " AND state = 1 AND listed = 1",
				       DB_TEXT(tenant), DB_TEXT(name)),
				a, out, e);
}

int snapshot_row_rival(struct db *db, const char *tenant, const char *name,
		       const char *key_id, struct arena *a,
		       struct snapshot_row **out, struct err *e)
{
	return select_snapshots(
		db,
		DB_SQL(SELECT_SUMMARY
		       "WHERE tenant = $1 AND name = $2 AND state < 2 AND listed = 1"
		       " AND coalesce(key_id, '') <> coalesce($3, '') LIMIT 1",
		       DB_TEXT(tenant), DB_TEXT(name), DB_TEXT(key_id)),
		a, out, e);
}

int snapshot_row_labelled(struct db *db, const char *sandbox_id,
			  const char *label, struct arena *a,
			  struct snapshot_row **out, struct err *e)
{
	return select_snapshots(
		db,
		DB_SQL(SELECT_WHOLE
		       "WHERE sandbox_id = $1 AND label = $2 AND state = 1"
		       " AND listed = 1 ORDER BY id DESC LIMIT 1",
		       DB_TEXT(sandbox_id), DB_TEXT(label)),
		a, out, e);
}

#define FILTER                                                                 \
	" AND listed = 1 AND id < $2 AND ($3 >> CAST(tier AS INT)) & 1 = 1"    \
	" ORDER BY id DESC LIMIT $4"

int snapshot_row_list(struct db *db, const struct snapshot_filter *f,
		      struct arena *a, struct snapshot_row **out, struct err *e)
{
	struct db_value below = DB_TEXT(f->below != NULL ? f->below : "snap_z");
	struct db_value tiers = DB_INT(f->tiers != 0 ? f->tiers : UINT16_MAX);

	return select_snapshots(
		db,
		f->sandbox_id != NULL
			? DB_SQL(SELECT_SUMMARY
				 "WHERE sandbox_id = $5 AND tenant = $1" FILTER,
				 DB_TEXT(f->tenant), below, tiers,
				 DB_INT(f->most), DB_TEXT(f->sandbox_id))
			: DB_SQL(SELECT_SUMMARY "WHERE tenant = $1" FILTER,
				 DB_TEXT(f->tenant), below, tiers,
				 DB_INT(f->most)),
		a, out, e);
}

int snapshot_row_count(struct db *db, const char *tenant, int64_t *out,
		       struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(db,
		      DB_SQL("SELECT count(*) FROM snapshots WHERE tenant = $1"
			     " AND listed = 1 AND tier <= 1 AND state < 2",
			     DB_TEXT(tenant)),
		      &a, &r, e) < 0)
		return -1;
	*out = r->at[0].number;
	return 0;
}

int snapshot_row_retire(struct db *db, const char *id, struct err *e)
{
	return db_apply(db,
			DB_SQL("UPDATE snapshots SET listed = 0 WHERE id = $1",
			       DB_TEXT(id)),
			e);
}

int snapshot_row_abandon(struct db *db, const char *sandbox_id, struct err *e)
{
	return db_change(
		db,
		DB_SQL("UPDATE snapshots SET listed = 0, purged = 1"
		       " WHERE sandbox_id = $1 AND (tier <> 1 OR state <> 1)",
		       DB_TEXT(sandbox_id)),
		e);
}

int snapshot_row_expire(struct db *db, int64_t now, struct err *e)
{
	return db_apply(
		db,
		DB_SQL("UPDATE snapshots SET listed = 0 WHERE listed = 1"
		       " AND expires_at > 0 AND expires_at <= $1 AND" IS_NO_HEAD,
		       DB_INT(now)),
		e);
}

int snapshot_row_unneeded(struct db *db, struct arena *a,
			  struct snapshot_row **out, struct err *e)
{
	return select_snapshots(
		db,
		DB_SQL(SELECT_SUMMARY
		       "WHERE listed = 0 AND" IS_NO_HEAD " AND id NOT IN"
		       " (SELECT snapshot FROM operations"
		       "  WHERE state < 2 AND snapshot IS NOT NULL)"
		       " ORDER BY tenant LIMIT 10000"),
		a, out, e);
}
