/* A login to one PostgreSQL database, as one user. */
#include "policy/kind_postgres.h"

#include "base/text.h"
#include "policy/field.h"
#include "policy/kind.h"

/* Where the guest keeps the sandbox's CA, for sslmode=verify-full. */
#define GUEST_CA "/etc/airlock/ca.pem"

const char *const postgres_tls_names[] = {"verify", "unverified", "none", NULL};

static int read_name(const struct doc *d, char out[static POSTGRES_NAME_SIZE],
		     struct err *e)
{
	struct slice name;

	if (field_text(d, POSTGRES_NAME_SIZE - 1, &name, e) < 0)
		return -1;
	REQUIRE(slice_to_str(name, out, POSTGRES_NAME_SIZE));
	return 0;
}

static int read_options(const struct doc *d, struct postgres_terms *t,
			struct err *e)
{
	const struct doc *tls = doc_get(d, "tls"), *env = doc_get(d, "url_env");
	int mode = tls != NULL ? doc_choice(tls, postgres_tls_names, e) : 0;

	if (mode < 0 || (env != NULL && read_name(env, t->url_env, e) < 0))
		return -1;
	t->tls = (enum postgres_tls)mode;
	if (env != NULL && (!field_is_word(slice_str(t->url_env), "_") ||
			    t->url_env[0] <= '9'))
		return doc_fail(
			env, e,
			"write the variable's name alone, as in REPORTS_URL");
	return 0;
}

static int read_binding(const struct doc *d, struct arena *arena,
			struct binding *b, struct err *e)
{
	static const char *const keys[] = {"credential_reference_id",
					   "user",
					   "database",
					   "tls",
					   "url_env",
					   NULL};
	struct postgres_terms *t = arena_alloc(arena, 1, sizeof(*t));
	const struct doc *user = NULL, *database = NULL;

	if (field_map(d, keys, e) < 0 ||
	    field_reference(d, arena, &b->reference, e) < 0 ||
	    doc_require(d, "user", &user, e) < 0 ||
	    doc_require(d, "database", &database, e) < 0 ||
	    read_name(user, t->user, e) < 0 ||
	    read_name(database, t->database, e) < 0)
		return -1;
	if (b->port == 0)
		b->port = POSTGRES_PORT;
	b->terms = t;
	return read_options(d, t, e);
}

static void write_binding(struct buf *out, const struct binding *b)
{
	const struct postgres_terms *t = b->terms;

	kind_put(out, "{\"credential_reference_id\": ", b->reference);
	kind_put(out, ", \"user\": ", t->user);
	kind_put(out, ", \"database\": ", t->database);
	kind_put(out, ", \"tls\": ", postgres_tls_names[t->tls]);
	if (t->url_env[0] != '\0')
		kind_put(out, ", \"url_env\": ", t->url_env);
	buf_str(out, "}");
}

static bool same_login(const struct postgres_terms *a,
		       const struct postgres_terms *b)
{
	return strcmp(a->user, b->user) == 0 &&
	       strcmp(a->database, b->database) == 0;
}

bool postgres_terms_eq(const struct postgres_terms *a,
		       const struct postgres_terms *b)
{
	return same_login(a, b) && a->tls == b->tls;
}

static bool within(const struct binding *b, const struct binding *limit)
{
	const struct postgres_terms *t = b->terms, *most = limit->terms;

	return same_login(t, most) && t->tls <= most->tls;
}

const struct kind kind_postgres = {
	.key = "postgres",
	.is_login = true,
	.read = read_binding,
	.write = write_binding,
	.within = within,
};

/* The way to the gateway never leaves the machine, so it needs no TLS. */
static void put_url(struct buf *out, const char *name, const struct binding *b)
{
	const struct postgres_terms *t = b->terms;

	buf_printf(out, "%s=postgresql://", name);
	text_percent(out, slice_str(t->user));
	buf_printf(out, ":" POLICY_PLACEHOLDER "@%s:%u/", b->host->text,
		   b->port);
	text_percent(out, slice_str(t->database));
	buf_put(out, S("?sslmode=disable\0"));
}

static void put_defaults(struct buf *out, const struct binding *b)
{
	const struct postgres_terms *t = b->terms;

	put_url(out, "DATABASE_URL", b);
	buf_printf(out, "PGHOST=%s%cPGPORT=%u%c", b->host->text, 0, b->port, 0);
	buf_printf(out, "PGUSER=%s%cPGDATABASE=%s%c", t->user, 0, t->database,
		   0);
	buf_put(out, S("PGPASSWORD=" POLICY_PLACEHOLDER "\0PGSSLMODE=disable\0"
		       "PGSSLROOTCERT=" GUEST_CA "\0"));
}

void postgres_put_environment(const struct policy *p, struct buf *out)
{
	const struct binding *b;
	bool is_first = true;

	for (size_t i = 0; (b = policy_binding(p, i)) != NULL; i++) {
		const struct postgres_terms *t = b->terms;

		if (b->kind != BINDING_POSTGRES)
			continue;
		if (TAKE_LEAVING(is_first, false))
			put_defaults(out, b);
		if (t->url_env[0] != '\0')
			put_url(out, t->url_env, b);
	}
}
