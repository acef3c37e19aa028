/*
 * Each side is summed up before and after, so a copy is checked, and one that
 * has been made already is recognised.
 */
#include "base/mem.h"
#include "base/text.h"
#include "storage/copy.h"
#include "storage/digest.h"
#include "store/db_postgres.h"
#include "store/shared.h"

#define PAGE_ROWS 5000
#define SQL_MAX (16 * KIB)

/* The names in these statements are those of our own schema. */
struct table {
	const char *select, *insert;
	const char *renumber; /* for PostgreSQL; or NULL */
	struct table *next;
};

struct side {
	struct db *db;
	struct store *store;
	struct pg *pgs[2]; /* of those two, if they have them */
	bool db_has_begun, store_has_begun;
};

struct sum {
	uint64_t rows, secrets;
	bool has_seed;
	struct digest of_rows, of_secrets;
};

/* One pass over a side, which sums it up and may copy it. */
struct pass {
	struct side *to; /* or NULL */
	EVP_MD_CTX *hash;
	struct sum sum;
};

static void pass_fini(struct pass *p)
{
	digest_freep(&p->hash);
}

static int end_side(struct side *s, int result, struct err *e)
{
	if (TAKE_LEAVING(s->store_has_begun, false))
		result = s->store->ops->end(s->store, result, e);
	if (TAKE_LEAVING(s->db_has_begun, false))
		result = s->db->ops->end(s->db, result, e);
	return result;
}

static void side_fini(struct side *s)
{
	struct err ignored;

	end_side(s, -1, &ignored);
	store_freep(&s->store);
	db_freep(&s->db);
}

static int begin_side(struct side *s, struct err *e)
{
	s->db_has_begun = s->db->ops->begin(s->db, true, e) == 0;
	if (!s->db_has_begun ||
	    (s->pgs[0] != NULL && pg_take_time(s->pgs[0], e) < 0))
		return -1;
	s->store_has_begun =
		s->store->ops->begin(s->store, STORE_QUIET, e) == 0;
	if (!s->store_has_begun)
		return -1;
	return s->pgs[1] != NULL ? pg_take_time(s->pgs[1], e) : 0;
}

static int open_local(struct side *s, const char *home, struct err *e)
{
	AUTO(freep) char *path = xasprintf("%s/store.db", home);

	if (db_open_sqlite(home, true, &s->db, e) < 0 ||
	    store_open_sqlite(path, &s->store, e) < 0)
		return -1;
	return begin_side(s, e);
}

static int open_remote(struct side *s, const char *url, struct err *e)
{
	struct db *secrets = db_new_postgres(url, &secrets_part);

	s->store = store_new_shared(secrets, "");
	s->db = db_new_postgres(url, &server_part);
	s->pgs[0] = db_pg(s->db);
	s->pgs[1] = db_pg(secrets);
	return begin_side(s, e);
}

static const char *keep(struct arena *a, char *text)
{
	const char *kept = arena_str(a, slice_str(text));

	free(text);
	return kept;
}

/* Every table's key is its first column, or its first two. */
static int describe(struct db *sqlite, const char *name, struct arena *a,
		    struct table *t, struct err *e)
{
	AUTO(buf_fini) struct buf names = buf_new(SQL_MAX);
	AUTO(buf_fini) struct buf places = buf_new(SQL_MAX);
	struct db_row *r = NULL;

	if (db_select(
		    sqlite,
		    DB_SQL("SELECT name FROM pragma_table_info($1) ORDER BY cid",
			   DB_TEXT(name)),
		    a, &r, e) < 0)
		return -1;
	for (size_t n = 1; r != NULL; r = r->next, n++) {
		buf_printf(&names, "%s%s", n > 1 ? ", " : "", r->at[0].text);
		buf_printf(&places, "%s$%zu", n > 1 ? ", " : "", n);
		if (strcmp(r->at[0].text, "serial") == 0)
			t->renumber = keep(
				a,
				xasprintf(
					"SELECT setval(pg_get_serial_sequence('%s',"
					" 'serial'), max(serial)) FROM %s",
					name, name));
	}
	REQUIRE(!names.bad && !places.bad);
	t->select = keep(
		a,
		xasprintf(
			"SELECT %.*s FROM %s ORDER BY 1, 2 LIMIT $1 OFFSET $2",
			SLICE_FMT(buf_slice(&names)), name));
	t->insert = keep(a, xasprintf("INSERT INTO %s (%.*s) VALUES (%.*s)",
				      name, SLICE_FMT(buf_slice(&names)),
				      SLICE_FMT(buf_slice(&places))));
	return 0;
}

/* In the order that they were made, so each follows those that it refers to. */
static int list_tables(struct db *sqlite, struct arena *a, struct table **out,
		       struct err *e)
{
	struct db_row *r = NULL;

	if (db_select(
		    sqlite,
		    DB_SQL("SELECT name FROM sqlite_master WHERE type = 'table'"
			   " AND name NOT LIKE 'sqlite%' ORDER BY rowid"),
		    a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		if (describe(sqlite, r->at[0].text, a, *out, e) < 0)
			return -1;
	}
	return 0;
}

static void add_bytes(const struct pass *p, struct slice s)
{
	digest_add(p->hash, slice_of(&s.len, sizeof(s.len)));
	digest_add(p->hash, s);
}

/* As PostgreSQL would keep it. */
static void add_text(const struct pass *p, const char *text)
{
	AUTO(freep) char *copy = xstrdup(text != NULL ? text : "\1");

	text_mend_utf8(copy);
	add_bytes(p, slice_str(copy));
}

static int pass_row(struct pass *p, const struct table *t,
		    const struct db_row *r, struct err *e)
{
	const struct db_statement insert = {t->insert, r->at, r->width};

	for (size_t i = 0; i < r->width; i++)
		if (r->at[i].type == DB_IS_INT)
			add_bytes(p,
				  slice_of(&r->at[i].number, sizeof(int64_t)));
		else
			add_text(p, r->at[i].text);
	p->sum.rows++;
	return p->to != NULL ? db_apply(p->to->db, &insert, e) : 0;
}

static int pass_table(struct pass *p, struct db *db, const struct table *t,
		      struct err *e)
{
	for (int64_t done = 0;; done += PAGE_ROWS) {
		AUTO(arena_fini) struct arena a = {0};
		const struct db_value page[] = {DB_INT(PAGE_ROWS),
						DB_INT(done)};
		struct db_row *r = NULL;

		if (db_select(db, &(struct db_statement){t->select, page, 2},
			      &a, &r, e) < 0)
			return -1;
		if (r == NULL)
			break;
		for (; r != NULL; r = r->next)
			if (pass_row(p, t, r, e) < 0)
				return -1;
	}
	if (p->to == NULL || p->to->pgs[0] == NULL || t->renumber == NULL)
		return 0;
	return pg_script(p->to->pgs[0], t->renumber, e);
}

static int pass_rows(struct pass *p, struct db *db, const struct table *t,
		     struct err *e)
{
	for (; t != NULL; t = t->next)
		if (pass_table(p, db, t, e) < 0)
			return -1;
	return 0;
}

static int pass_secret(void *owner, const char *tenant,
		       const struct secret_row *row, struct err *e)
{
	struct pass *p = owner;
	const char *const texts[] = {tenant, row->name, row->id, row->hosts,
				     row->source};

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		add_bytes(p, slice_str(texts[i]));
	add_bytes(p, row->sealed);
	p->sum.secrets++;
	if (p->to == NULL)
		return 0;
	return p->to->store->ops->secret_put(p->to->store, tenant, row, e);
}

static int pass_secrets(struct pass *p, struct store *s, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct slice seed = {0};

	if (s->ops->seed_get(s, &a, &seed, e) < 0)
		return e->code == ERR_NOT_FOUND ? 0 : -1;
	p->sum.has_seed = true;
	add_bytes(p, seed);
	if (p->to != NULL &&
	    p->to->store->ops->seed_put(p->to->store, seed, e) < 0)
		return -1;
	return s->ops->visit_all(s, pass_secret, p, e);
}

/* Copies the rows, and the secrets, to the side that is given for each. */
static int pass_over(struct side *s, const struct table *tables,
		     struct side *rows_to, struct side *secrets_to,
		     struct sum *out, struct err *e)
{
	AUTO(pass_fini) struct pass rows = {rows_to, digest_start()};
	AUTO(pass_fini) struct pass secrets = {secrets_to, digest_start()};

	if (pass_rows(&rows, s->db, tables, e) < 0 ||
	    pass_secrets(&secrets, s->store, e) < 0)
		return -1;
	*out = secrets.sum;
	out->rows = rows.sum.rows;
	out->of_rows = digest_finish(rows.hash);
	out->of_secrets = digest_finish(secrets.hash);
	return 0;
}

static bool differ(const struct digest *a, const struct digest *b)
{
	return memcmp(a, b, sizeof(*a)) != 0;
}

static int copy(struct side *from, struct side *to, const struct table *tables,
		struct copied *count, struct err *e)
{
	struct sum ours, before, after;

	if (pass_over(to, tables, NULL, NULL, &before, e) < 0 ||
	    pass_over(from, tables, before.rows == 0 ? to : NULL,
		      before.has_seed ? NULL : to, &ours, e) < 0 ||
	    pass_over(to, tables, NULL, NULL, &after, e) < 0)
		return -1;
	if (differ(&ours.of_rows, &after.of_rows) ||
	    differ(&ours.of_secrets, &after.of_secrets))
		return before.rows > 0 || before.has_seed
			       ? err_set(e, ERR_DENIED,
					 "the new database holds other data; choose an empty one")
			       : err_set(e, ERR_FAILED,
					 "the copy differs from the original");
	count->rows = ours.rows;
	count->secrets = ours.secrets;
	return end_side(to, 0, e);
}

int copy_database(const char *home, const char *url, bool outwards,
		  struct copied *count, struct err *e)
{
	/* Statements are known by their address, and so go last. */
	AUTO(arena_fini) struct arena statements = {0};
	AUTO(side_fini) struct side local = {0};
	AUTO(side_fini) struct side remote = {0};
	struct table *tables = NULL;

	if (open_local(&local, home, e) < 0 ||
	    list_tables(local.db, &statements, &tables, e) < 0 ||
	    open_remote(&remote, url, e) < 0)
		return -1;
	return outwards ? copy(&local, &remote, tables, count, e)
			: copy(&remote, &local, tables, count, e);
}
