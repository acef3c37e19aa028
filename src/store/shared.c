#include "store/shared.h"

#include "base/mem.h"
#include "base/text.h"
#include "store/pg.h"

#define SEALED_MAX (256 * KIB) /* however the table was altered */

#define SELECT_SECRETS                                                         \
	"SELECT name, id, hosts, encode(sealed, 'base64'), source FROM secrets "
#define SECRET_LOCK "(" PG_SECRET_LOCKS ", hashtext($1 || ' ' || $2))"

struct shared_store {
	struct store base;
	struct db *db;
	char origin[SHARED_ORIGIN_LEN + 1];
	char *seed; /* in base64, as it was last read; or NULL */
	bool in_transaction, is_quiet;
};

static struct shared_store *self(struct store *s)
{
	return CONTAINER_OF(s, struct shared_store, base);
}

static const char *base64(struct arena *a, struct slice bytes)
{
	AUTO(buf_fini) struct buf text = buf_new(2 * bytes.len + 4);

	text_base64(&text, bytes);
	return arena_str(a, buf_slice(&text));
}

/* What cannot be read is empty, and so does not open. */
static struct slice bytes_of(const struct db_value *v, struct arena *a)
{
	AUTO(buf_fini) struct buf bytes = buf_new(SEALED_MAX);
	bool ok = text_unbase64(&bytes, slice_str(v->text)) && !bytes.bad;

	return ok ? arena_copy(a, buf_slice(&bytes)) : S("");
}

static const char *text_of(const struct db_value *v)
{
	return v->text != NULL ? v->text : "";
}

static int begin(struct store *s, enum store_voice voice, struct err *e)
{
	struct shared_store *p = self(s);

	if (p->db->ops->begin(p->db, true, e) < 0)
		return -1;
	p->in_transaction = true;
	p->is_quiet = voice == STORE_QUIET;
	return 0;
}

static int end(struct store *s, int result, struct err *e)
{
	struct shared_store *p = self(s);

	p->in_transaction = p->is_quiet = false;
	return p->db->ops->end(p->db, result, e);
}

static int seed_get(struct store *s, struct arena *a, struct slice *sealed,
		    struct err *e)
{
	struct db_row *r = NULL;

	if (db_select(
		    self(s)->db,
		    DB_SQL("SELECT (SELECT encode(sealed, 'base64') FROM ca_seed),"
			   " EXISTS (SELECT 1 FROM secrets)"),
		    a, &r, e) < 0)
		return -1;
	if (r != NULL && r->at[0].text != NULL) {
		free(self(s)->seed);
		self(s)->seed = xstrdup(r->at[0].text);
		*sealed = bytes_of(&r->at[0], a);
		return 0;
	}
	if (r == NULL || r->at[1].number != 0)
		return err_set(
			e, ERR_FAILED,
			"the database is damaged: it has secrets but no CA seed; restore it from a backup");
	return err_set(e, ERR_NOT_FOUND, "the database has no secrets");
}

static int seed_put(struct store *s, struct slice sealed, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};

	return db_apply(
		self(s)->db,
		DB_SQL("INSERT INTO ca_seed VALUES (1, decode($1, 'base64'))",
		       DB_TEXT(base64(&a, sealed))),
		e);
}

static int select_secrets(struct store *s, const struct db_statement *st,
			  struct arena *a, struct secret_row **out,
			  struct err *e)
{
	struct db_row *r = NULL;

	*out = NULL;
	if (db_select(self(s)->db, st, a, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next, out = &(*out)->next) {
		*out = arena_alloc(a, 1, sizeof(**out));
		**out = (struct secret_row){
			text_of(&r->at[0]), text_of(&r->at[1]),
			text_of(&r->at[2]), bytes_of(&r->at[3], a),
			text_of(&r->at[4])};
	}
	return 0;
}

static int secret_get(struct store *s, const char *tenant, const char *key,
		      struct arena *a, struct secret_row **out, struct err *e)
{
	return select_secrets(s,
			      DB_SQL(SELECT_SECRETS
				     "WHERE (tenant = $1 AND name = $2)"
				     " OR (tenant = $1 AND id = $2) LIMIT 1",
				     DB_TEXT(tenant), DB_TEXT(key)),
			      a, out, e);
}

static int secret_list(struct store *s, const char *tenant, struct arena *a,
		       struct secret_row **out, struct err *e)
{
	return select_secrets(s,
			      DB_SQL(SELECT_SECRETS
				     "WHERE tenant = $1 ORDER BY name",
				     DB_TEXT(tenant)),
			      a, out, e);
}

/* Of the row as it is now, if there is one. */
static int announce(struct store *s, const char *tenant, const char *name,
		    struct err *e)
{
	if (self(s)->is_quiet)
		return 0;
	return db_apply(self(s)->db,
			DB_SQL("SELECT pg_notify('" SHARED_CHANNEL "',"
			       " concat_ws(chr(10), $1, tenant, name, id))"
			       " FROM secrets WHERE tenant = $2 AND name = $3",
			       DB_TEXT(self(s)->origin), DB_TEXT(tenant),
			       DB_TEXT(name)),
			e);
}

/* A lease may know the secret by the id that it had, or the one that it has. */
static int change(struct store *s, const char *tenant, const char *name,
		  const struct db_statement *st, struct err *e)
{
	bool is_alone = !self(s)->in_transaction;
	int result = 0;

	if (is_alone && begin(s, STORE_ALOUD, e) < 0)
		return -1;
	if (announce(s, tenant, name, e) < 0 ||
	    db_apply(self(s)->db, st, e) < 0 ||
	    announce(s, tenant, name, e) < 0)
		result = -1;
	return is_alone ? end(s, result, e) : result;
}

static int secret_put(struct store *s, const char *tenant,
		      const struct secret_row *row, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};

	return change(
		s, tenant, row->name,
		DB_SQL("INSERT INTO secrets (tenant, name, id, hosts, source, sealed)"
		       " VALUES ($1, $2, $3, $4, $5, decode($6, 'base64'))"
		       " ON CONFLICT (tenant, name) DO UPDATE SET id = $3,"
		       " hosts = $4, source = $5, sealed = excluded.sealed",
		       DB_TEXT(tenant), DB_TEXT(row->name), DB_TEXT(row->id),
		       DB_TEXT(row->hosts),
		       DB_TEXT(row->source != NULL ? row->source : ""),
		       DB_TEXT(base64(&a, row->sealed))),
		e);
}

static int secret_delete(struct store *s, const char *tenant, const char *name,
			 struct err *e)
{
	return change(
		s, tenant, name,
		DB_SQL("DELETE FROM secrets WHERE tenant = $1 AND name = $2",
		       DB_TEXT(tenant), DB_TEXT(name)),
		e);
}

static int visit_all(struct store *s, store_visit_fn *visit, void *owner,
		     struct err *e)
{
	AUTO(arena_fini) struct arena names = {0};
	struct db_row *r = NULL;

	if (db_select(
		    self(s)->db,
		    DB_SQL("SELECT DISTINCT tenant FROM secrets ORDER BY tenant"),
		    &names, &r, e) < 0)
		return -1;
	for (; r != NULL; r = r->next) {
		AUTO(arena_fini) struct arena rows = {0};
		const char *tenant = text_of(&r->at[0]);
		struct secret_row *row = NULL;

		if (secret_list(s, tenant, &rows, &row, e) < 0)
			return -1;
		for (; row != NULL; row = row->next)
			if (visit(owner, tenant, row, e) < 0)
				return -1;
	}
	return 0;
}

static int replace_seed(struct store *s, struct slice seed, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct shared_store *p = self(s);
	int changed = db_change(
		p->db,
		DB_SQL("UPDATE ca_seed SET sealed = decode($1, 'base64')"
		       " WHERE sealed = coalesce(decode($2, 'base64'), sealed)",
		       DB_TEXT(base64(&a, seed)), DB_TEXT(p->seed)),
		e);

	if (changed == 0)
		return err_set(e, ERR_UNAVAILABLE,
			       "another node has just changed the master key");
	if (changed < 0)
		return -1;
	return db_apply(p->db,
			DB_SQL("SELECT pg_notify('" SHARED_CHANNEL "', $1)",
			       DB_TEXT(p->origin)),
			e);
}

static int reseal(struct store *s, struct slice seed, store_visit_fn *visit,
		  void *owner, struct err *e)
{
	if (begin(s, STORE_QUIET, e) < 0)
		return -1;
	return end(s,
		   replace_seed(s, seed, e) < 0 ? -1
						: visit_all(s, visit, owner, e),
		   e);
}

static int claim(struct store *s, const char *tenant, const char *name,
		 struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct db_row *r = NULL;

	if (db_select(self(s)->db,
		      DB_SQL("SELECT pg_try_advisory_lock" SECRET_LOCK,
			     DB_TEXT(tenant), DB_TEXT(name)),
		      &a, &r, e) < 0)
		return -1;
	return r != NULL && r->at[0].number != 0;
}

/* If this fails, the lock has gone with the connection. */
static void disclaim(struct store *s, const char *tenant, const char *name)
{
	struct db *db = self(s)->db;
	struct err ignored;

	db->ops->run(db,
		     DB_SQL("SELECT pg_advisory_unlock" SECRET_LOCK,
			    DB_TEXT(tenant), DB_TEXT(name)),
		     NULL, NULL, &ignored);
}

static void store_free(struct store *s)
{
	db_freep(&self(s)->db);
	free(self(s)->seed);
	free(self(s));
}

struct store *store_new_shared(struct db *db, const char *origin)
{
	static const struct store_ops ops = {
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
	struct shared_store *p = NEW(struct shared_store);

	*p = (struct shared_store){{&ops}, db};
	REQUIRE(slice_to_str(slice_str(origin), p->origin, sizeof(p->origin)));
	return &p->base;
}

struct shared_notice shared_notice_parse(struct slice payload)
{
	struct shared_notice n = {.origin = slice_cut(&payload, '\n')};

	n.tenant = slice_cut(&payload, '\n');
	n.name = slice_cut(&payload, '\n');
	n.id = slice_cut(&payload, '\n');
	if (n.name.len == 0 || n.id.len == 0 || payload.len > 0)
		return (struct shared_notice){n.origin};
	return n;
}
