#include "store/nodes.h"

#include <inttypes.h>

#include "store/holdings.h"

#define FORMAT 1

/* clang-format off */
#define NOW "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"
#define ANSWERS \
	"(n.term IS NOT NULL AND n.renewed_at > " NOW " - n.lease_ms / 2)"
#define COLUMNS \
	"n.name, n.term, n.address, n.fingerprint, n.runtimes, n.version," \
	" n.number, n.beat, n.renewed_at, n.lease_ms, n.sandboxes_max," \
	" n.memory_mib_max, n.draining, n.leaving," \
	" CASE WHEN " ANSWERS " THEN 1 ELSE 0 END"
#define SELECT "SELECT " COLUMNS ", 0, 0 FROM nodes n "
#define SELECT_WITH_LOAD(nodes) \
	"SELECT " COLUMNS ", held.sandboxes, held.memory_mib FROM " nodes " n," \
	" LATERAL (SELECT count(*) AS sandboxes," \
	"  CAST(coalesce(sum(h.memory_mib), 0) AS BIGINT) AS memory_mib" \
	"  FROM holdings h WHERE h.term = n.term AND h.awake = 1) held "
/* clang-format on */

static int select_number(struct db *db, const struct db_statement *st,
			 int64_t *out, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *row = NULL;

	if (db_select(db, st, &a, &row, e) < 0)
		return -1;
	*out = row != NULL ? row->at[0].number : 0;
	return row != NULL;
}

static int create_tables(struct db *db, struct err *e)
{
	const struct db_statement *const steps[] = {
		DB_SQL("CREATE TABLE fleet (format BIGINT NOT NULL)"),
		DB_SQL("INSERT INTO fleet VALUES (1)"),
		DB_SQL("CREATE TABLE nodes (name TEXT PRIMARY KEY,"
		       " term TEXT UNIQUE, address TEXT, fingerprint TEXT,"
		       " runtimes TEXT, version TEXT, number BIGINT UNIQUE,"
		       " beat BIGINT, renewed_at BIGINT, lease_ms BIGINT,"
		       " sandboxes_max BIGINT, memory_mib_max BIGINT,"
		       " draining BIGINT, leaving BIGINT) WITH (fillfactor = 50)"),
		DB_SQL("CREATE TABLE node_templates ("
		       " node TEXT REFERENCES nodes (name) ON DELETE CASCADE,"
		       " tenant TEXT, name TEXT, tag TEXT, digest TEXT,"
		       " PRIMARY KEY (node, tenant, name, tag, digest))"),
		DB_SQL("CREATE TABLE tenant_homes (tenant TEXT PRIMARY KEY,"
		       " node TEXT REFERENCES nodes (name) ON DELETE CASCADE)"),
		DB_SQL("CREATE TABLE holdings (sandbox_id TEXT PRIMARY KEY"
		       " REFERENCES sandboxes (id) ON DELETE CASCADE, term TEXT,"
		       " awake BIGINT, lost BIGINT, memory_mib BIGINT)"),
		DB_SQL("CREATE INDEX holdings_of_term ON holdings (term, awake)"),
		DB_SQL("CREATE INDEX holdings_lost ON holdings (term)"
		       " WHERE lost = 1"),
	};

	for (size_t i = 0; i < ARRAY_LEN(steps); i++)
		if (db_apply(db, steps[i], e) < 0)
			return -1;
	return 0;
}

int nodes_are_prepared(struct db *db, bool *out, struct err *e)
{
	int64_t format = 0;
	int found = select_number(
		db, DB_SQL("SELECT 0 WHERE to_regclass('fleet') IS NOT NULL"),
		&format, e);

	*out = found > 0;
	if (found <= 0)
		return found;
	if (select_number(db, DB_SQL("SELECT format FROM fleet"), &format, e) <
	    0)
		return -1;
	if (format != FORMAT)
		return err_set(e, ERR_INVALID,
			       "the fleet's tables have format %" PRId64
			       ", but airlock " AIRLOCK_VERSION
			       " reads only format %d; upgrade airlock",
			       format, FORMAT);
	return 0;
}

int nodes_prepare(struct db *db, struct err *e)
{
	bool prepared = false;

	if (nodes_are_prepared(db, &prepared, e) < 0)
		return -1;
	return prepared ? 0 : create_tables(db, e);
}

static void read_node(const struct db_value *v, struct node_row *r)
{
	r->name = v++->text;
	r->term = v++->text;
	r->address = v++->text;
	r->fingerprint = v++->text;
	r->runtimes = v++->text;
	r->version = v++->text;
	r->number = v++->number;
	r->beat = v++->number;
	r->renewed_at = v++->number;
	r->lease_ms = v++->number;
	r->sandboxes_max = v++->number;
	r->memory_mib_max = v++->number;
	r->draining = v++->number != 0;
	r->leaving = v++->number != 0;
	r->answers = v++->number != 0;
	r->sandboxes = v++->number;
	r->memory_mib = v->number;
}

static int select_nodes(struct db *db, const struct db_statement *st,
			struct arena *a, struct node_row **out, struct err *e)
{
	struct db_row *rows = NULL;

	*out = NULL;
	if (db_select(db, st, a, &rows, e) < 0)
		return -1;
	for (; rows != NULL; rows = rows->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		read_node(rows->at, *out);
	}
	return 0;
}

int node_row_get(struct db *db, const char *name, struct arena *a,
		 struct node_row **out, struct err *e)
{
	return select_nodes(db, DB_SQL(SELECT "WHERE name = $1", DB_TEXT(name)),
			    a, out, e);
}

int node_row_of_fingerprint(struct db *db, const char *fingerprint,
			    struct arena *a, struct node_row **out,
			    struct err *e)
{
	return select_nodes(
		db,
		DB_SQL(SELECT "WHERE fingerprint = $1 AND term IS NOT NULL",
		       DB_TEXT(fingerprint)),
		a, out, e);
}

int node_row_of_term(struct db *db, const char *term, struct arena *a,
		     struct node_row **out, struct err *e)
{
	return select_nodes(db, DB_SQL(SELECT "WHERE term = $1", DB_TEXT(term)),
			    a, out, e);
}

int node_row_of_number(struct db *db, int64_t number, struct arena *a,
		       struct node_row **out, struct err *e)
{
	return select_nodes(db,
			    DB_SQL(SELECT "WHERE number = $1", DB_INT(number)),
			    a, out, e);
}

int node_row_list(struct db *db, struct arena *a, struct node_row **out,
		  struct err *e)
{
	return select_nodes(db,
			    DB_SQL(SELECT_WITH_LOAD("nodes") "ORDER BY n.name"),
			    a, out, e);
}

int node_row_silent(struct db *db, struct arena *a, struct node_row **out,
		    struct err *e)
{
	return select_nodes(
		db,
		DB_SQL(SELECT "WHERE NOT " ANSWERS " AND (term IS NOT NULL OR"
			      " renewed_at > " NOW " - 10 * lease_ms)"),
		a, out, e);
}

int node_is_senior(struct db *db, int64_t number, bool *out, struct err *e)
{
	int64_t ignored = 0;
	int found = select_number(
		db,
		DB_SQL("SELECT 0 FROM nodes n WHERE number < $1 AND " ANSWERS
		       " LIMIT 1",
		       DB_INT(number)),
		&ignored, e);

	*out = found == 0;
	return found < 0 ? -1 : 0;
}

/* A keeper may still go by the longest lease that its term has had. */
int node_row_claim(struct db *db, const struct node_row *r, struct err *e)
{
	return db_change(
		db,
		DB_SQL("INSERT INTO nodes AS n VALUES ($1, $2, $3, $4, $5, $6,"
		       " (SELECT min(i) FROM (SELECT 1 AS i UNION"
		       "  SELECT number + 1 FROM nodes) next"
		       "  WHERE i NOT IN (SELECT number FROM nodes)),"
		       " 1, " NOW ", $7, $8, $9, 0, 0)"
		       " ON CONFLICT (name) DO UPDATE SET term = $2, address = $3,"
		       " fingerprint = $4, runtimes = $5, version = $6,"
		       " beat = n.beat + 1, renewed_at = excluded.renewed_at,"
		       " lease_ms = CASE WHEN n.term = $2"
		       "  THEN greatest(n.lease_ms, $7) ELSE $7 END,"
		       " sandboxes_max = $8, memory_mib_max = $9, leaving = 0"
		       " WHERE n.term IS NULL OR n.term = $2",
		       DB_TEXT(r->name), DB_TEXT(r->term), DB_TEXT(r->address),
		       DB_TEXT(r->fingerprint), DB_TEXT(r->runtimes),
		       DB_TEXT(r->version), DB_INT(r->lease_ms),
		       DB_INT(r->sandboxes_max), DB_INT(r->memory_mib_max)),
		e);
}

int node_renew(struct db *db, const char *term, bool leaving, bool *draining,
	       struct err *e)
{
	int64_t flag = 0;
	int found = select_number(
		db,
		DB_SQL("UPDATE nodes SET beat = beat + 1, renewed_at = " NOW
		       ", leaving = $2 WHERE term = $1 RETURNING draining",
		       DB_TEXT(term), DB_INT(leaving)),
		&flag, e);

	*draining = flag != 0;
	return found;
}

int node_end_term(struct db *db, const struct node_row *row, struct err *e)
{
	int ended = db_change(
		db,
		DB_SQL("UPDATE nodes SET term = NULL WHERE term = $1 AND beat = $2",
		       DB_TEXT(row->term), DB_INT(row->beat)),
		e);

	return ended > 0 && holdings_orphan(db, row->term, e) < 0 ? -1 : ended;
}

int node_set_draining(struct db *db, const char *name, bool draining,
		      struct err *e)
{
	return db_apply(db,
			DB_SQL("UPDATE nodes SET draining = $2 WHERE name = $1",
			       DB_TEXT(name), DB_INT(draining)),
			e);
}

int node_row_delete(struct db *db, const char *name, struct err *e)
{
	return db_apply(
		db, DB_SQL("DELETE FROM nodes WHERE name = $1", DB_TEXT(name)),
		e);
}

#define TEMPLATE_VALUES                                                        \
	DB_TEXT(node), DB_TEXT(t->tenant), DB_TEXT(t->name), DB_TEXT(t->tag),  \
		DB_TEXT(t->digest)

int node_template_set(struct db *db, const char *node,
		      const struct node_template *t, bool present,
		      struct err *e)
{
	return db_apply(db,
			present ? DB_SQL("INSERT INTO node_templates"
					 " VALUES ($1, $2, $3, $4, $5)"
					 " ON CONFLICT DO NOTHING",
					 TEMPLATE_VALUES)
				: DB_SQL("DELETE FROM node_templates WHERE"
					 " (node, tenant, name, tag, digest)"
					 " = ($1, $2, $3, $4, $5)",
					 TEMPLATE_VALUES),
			e);
}

int node_templates_clear(struct db *db, const char *node, struct err *e)
{
	return db_apply(db,
			DB_SQL("DELETE FROM node_templates WHERE node = $1",
			       DB_TEXT(node)),
			e);
}

/* clang-format off */
#define CANDIDATES \
	"(SELECT *, CASE WHEN n.name = $7 THEN -1 ELSE random() END + CASE" \
	"  WHEN $9 = 1 AND n.runtimes = ' namespace ' THEN 2 ELSE 0 END AS place" \
	" FROM nodes n WHERE " ANSWERS " AND draining = 0 AND leaving = 0" \
	" AND $6 IN ('', n.name)" \
	" AND ($5 = '' OR strpos(n.runtimes, ' ' || $5 || ' ') > 0)" \
	" AND ($1 = '' OR (n.name = $7 AND $8 = 1) OR EXISTS (" \
	"  SELECT FROM node_templates t WHERE t.node = n.name AND t.tenant = $1" \
	"  AND $2 IN ('', t.name) AND $3 IN ('', t.tag)" \
	"  AND starts_with(t.digest, $4)))" \
	" ORDER BY place LIMIT $10)"
/* clang-format on */

static struct db_value or_empty(const char *text)
{
	return DB_TEXT(text != NULL ? text : "");
}

int node_row_candidates(struct db *db, const struct node_need *need,
			size_t most, struct arena *a, struct node_row **out,
			struct err *e)
{
	const struct node_template *t = &need->template;

	return select_nodes(
		db,
		DB_SQL(SELECT_WITH_LOAD(CANDIDATES) "ORDER BY n.place",
		       or_empty(t->tenant), or_empty(t->name), or_empty(t->tag),
		       or_empty(t->digest), or_empty(need->runtime),
		       or_empty(need->node), or_empty(need->first),
		       DB_INT(need->first_has_template),
		       DB_INT(need->prefers_microvm), DB_INT(most)),
		a, out, e);
}

int node_row_home(struct db *db, const char *tenant, struct arena *a,
		  struct node_row **out, struct err *e)
{
	return select_nodes(db,
			    DB_SQL(SELECT
				   "JOIN tenant_homes h ON h.node = n.name"
				   " WHERE h.tenant = $1",
				   DB_TEXT(tenant)),
			    a, out, e);
}

int node_set_home(struct db *db, const char *tenant, const char *node,
		  struct err *e)
{
	return db_change(
		db,
		DB_SQL("INSERT INTO tenant_homes VALUES ($1, $2)"
		       " ON CONFLICT (tenant) DO UPDATE SET node = $2"
		       " WHERE NOT EXISTS (SELECT FROM volumes WHERE tenant = $1)",
		       DB_TEXT(tenant), DB_TEXT(node)),
		e);
}

int node_house_volumes(struct db *db, const char *node, struct err *e)
{
	return db_apply(db,
			DB_SQL("INSERT INTO tenant_homes"
			       " SELECT DISTINCT tenant, $1 FROM volumes"
			       " ON CONFLICT DO NOTHING",
			       DB_TEXT(node)),
			e);
}

int node_count_volumes(struct db *db, const char *node, int64_t *out,
		       struct err *e)
{
	return select_number(db,
			     DB_SQL("SELECT count(*) FROM volumes"
				    " JOIN tenant_homes h USING (tenant)"
				    " WHERE h.node = $1",
				    DB_TEXT(node)),
			     out, e) < 0
		       ? -1
		       : 0;
}
