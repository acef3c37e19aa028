#include "command/database_url.h"

#include "base/text.h"

/* Any mode but these is taken for verify-full, whatever libpq would do. */
static const char *const sslmodes[] = {
	[POSTGRES_TLS_VERIFY] = "verify-full",
	[POSTGRES_TLS_UNVERIFIED] = "no-verify", /* as node-postgres has it */
	[POSTGRES_TLS_NONE] = "disable",
};

static int copy_part(struct slice value, const char *what, char *out,
		     size_t size, struct err *e)
{
	AUTO(buf_fini) struct buf shown = buf_new_wiped(value.len);

	text_printable(&shown, value); /* an escape would not fit */
	if (shown.bad || !slice_to_str(value, out, size))
		return err_set(
			e, ERR_INVALID,
			"the URL's %s is over %zu bytes, or is not printable",
			what, size - 1);
	return 0;
}

static int copy_host(struct slice value, char out[static HOST_NAME_LEN + 1],
		     struct err *e)
{
	for (size_t i = 0; i < value.len; i++)
		if (!ascii_is_alnum(value.ptr[i]) &&
		    !slice_has(S(".-:"), value.ptr[i]))
			return err_set(
				e, ERR_INVALID,
				"the URL must name one host, and no Unix socket");
	return copy_part(value, "host", out, HOST_NAME_LEN + 1, e);
}

static int set_port(struct database *db, struct slice digits, struct err *e)
{
	uint64_t port = POSTGRES_PORT;

	if (digits.len > 0 &&
	    (!slice_to_u64(digits, UINT16_MAX, &port) || port == 0))
		return err_set(
			e, ERR_INVALID,
			"the URL must have one port, from 1 to 65535, or none");
	db->port = (uint16_t)port;
	return 0;
}

static void set_tls(struct postgres_terms *t, struct slice mode)
{
	t->tls = POSTGRES_TLS_VERIFY;
	for (size_t i = 0; i < ARRAY_LEN(sslmodes); i++)
		if (slice_eq(mode, slice_str(sslmodes[i])))
			t->tls = (enum postgres_tls)i;
}

/* Each part of the URL is also a parameter, and the last one given holds. */
static int set(struct database *db, struct buf *password, struct slice key,
	       struct slice encoded, struct err *e)
{
	AUTO(buf_fini) struct buf decoded = buf_new_wiped(encoded.len);
	struct postgres_terms *t = &db->terms;

	text_unpercent(&decoded, encoded);

	struct slice value = buf_slice(&decoded);

	if (slice_eq(key, S("user")))
		return copy_part(value, "user", t->user, sizeof(t->user), e);
	if (slice_eq(key, S("dbname")))
		return copy_part(value, "database", t->database,
				 sizeof(t->database), e);
	if (slice_eq(key, S("host")))
		return copy_host(value, db->host, e);
	if (slice_eq(key, S("hostaddr")))
		return copy_host(value, db->address, e);
	if (slice_eq(key, S("port")))
		return set_port(db, value, e);
	if (slice_eq(key, S("password"))) {
		buf_clear(password);
		buf_put(password, value);
	} else if (slice_eq(key, S("sslmode"))) {
		set_tls(t, value);
	} else if (!slice_eq(key, S("channel_binding"))) {
		db->has_other_parameters = true;
	}
	return 0;
}

/* People leave an @ in a password unescaped, so the last one ends it. */
static int read_authority(struct slice text, struct database *db,
			  struct buf *password, struct err *e)
{
	struct slice login = text, host;

	while (slice_has(text, '@'))
		slice_cut(&text, '@');
	login.len -= MIN(login.len, text.len + 1);
	if (slice_starts(text, S("[")) && slice_has(text, ']')) {
		host = slice_skip(slice_cut(&text, ']'), 1);
		text = slice_skip(text, slice_starts(text, S(":")));
	} else {
		host = slice_cut(&text, ':');
	}
	if (set(db, password, S("user"), slice_cut(&login, ':'), e) < 0 ||
	    set(db, password, S("password"), login, e) < 0 ||
	    set(db, password, S("host"), host, e) < 0)
		return -1;
	return set(db, password, S("port"), text, e);
}

int database_url_parse(struct slice url, struct database *out,
		       struct buf *password, struct err *e)
{
	/* SQLAlchemy names its driver there, as in postgresql+psycopg. */
	struct slice schemes = slice_cut(&url, ':');
	struct slice scheme = slice_cut(&schemes, '+');

	*out = (struct database){0};
	if ((!slice_eq(scheme, S("postgres")) &&
	     !slice_eq(scheme, S("postgresql"))) ||
	    !slice_starts(url, S("//")) || url.len > DATABASE_URL_MAX ||
	    slice_has(url, '\n'))
		return err_set(
			e, ERR_INVALID,
			"expected one line, postgresql://USER:PASSWORD@HOST[:PORT]/DATABASE");
	url = slice_skip(url, strlen("//"));

	size_t len = MIN(slice_find(url, '/'), slice_find(url, '?'));
	struct slice query = slice_skip(url, len);

	if (slice_has(query, '@'))
		return err_set(
			e, ERR_INVALID,
			"the URL has an @ after a / or a ?; in a password, write those as %%40, %%2F and %%3F");
	if (read_authority(slice_head(url, len), out, password, e) < 0 ||
	    set(out, password, S("dbname"),
		slice_skip(slice_cut(&query, '?'), 1), e) < 0)
		return -1;
	while (query.len > 0) {
		struct slice value = slice_cut(&query, '&');
		struct slice key = slice_cut(&value, '=');

		if (set(out, password, key, value, e) < 0)
			return -1;
	}
	if (out->terms.user[0] == '\0' || out->host[0] == '\0')
		return err_set(e, ERR_INVALID, "the URL names no %s",
			       out->host[0] == '\0' ? "host" : "user");
	if (out->terms.database[0] == '\0')
		memcpy(out->terms.database, out->terms.user,
		       sizeof(out->terms.database));
	return 0;
}

static void put(struct buf *out, const char *lead, const char *text)
{
	buf_str(out, lead);
	text_percent(out, slice_str(text));
}

void database_url_write(struct buf *out, const struct database *db)
{
	put(out, "postgresql://", db->terms.user);
	put(out, "@", db->host);
	buf_printf(out, ":%u", db->port);
	put(out, "/", db->terms.database);
	put(out, "?sslmode=", sslmodes[db->terms.tls]);
	if (db->address[0] != '\0')
		put(out, "&hostaddr=", db->address);
}
