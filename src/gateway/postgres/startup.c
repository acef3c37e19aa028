#include "gateway/postgres/startup.h"

#define TLS_HANDSHAKE 0x16
#define NAME_LEN 128

static enum pg_opening_kind kind_of(uint32_t code)
{
	switch (code) {
	case PG_TLS_CODE:
		return PG_ASKS_TLS;
	case PG_GSS_CODE:
		return PG_ASKS_GSS;
	case PG_CANCEL_CODE:
		return PG_ASKS_CANCEL;
	default:
		return PG_ASKS_SESSION;
	}
}

int pg_take_opening(struct slice *in, struct pg_opening *out,
		    struct refusal *why)
{
	struct reader r = rd_new(*in);

	*out = (struct pg_opening){PG_OPENS_TLS};
	if (in->len > 0 && in->ptr[0] == TLS_HANDSHAKE)
		return 1;

	uint32_t len = rd_be32(&r);

	out->version = rd_be32(&r);
	out->kind = kind_of(out->version);
	if (r.bad)
		return 0;

	size_t head_len = in->len - r.rest.len;
	bool has_body =
		out->kind == PG_ASKS_SESSION || out->kind == PG_ASKS_CANCEL;

	if (len < head_len || len > (has_body ? PG_OPENING_MAX : head_len) ||
	    (out->kind == PG_ASKS_SESSION &&
	     out->version >> 16 != PG_VERSION >> 16))
		return refusal_set(
			why, 400,
			"only PostgreSQL's protocol, version 3, passes here");
	out->body = rd_take(&r, len - head_len);
	if (r.bad)
		return 0;
	*in = r.rest;
	return 1;
}

static bool is_among(struct slice word, const struct slice *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (slice_eq_nocase(word, words[i]))
			return true;
	return false;
}

static int check_name(struct slice name, struct refusal *why)
{
	bool good = name.len > 0 && name.len <= NAME_LEN;

	for (size_t i = 0; i < name.len; i++)
		good &= ascii_is_alnum(name.ptr[i]) ||
			slice_has(S("_.$"), name.ptr[i]);
	if (!good)
		return refusal_set(why, 400,
				   "a start-up parameter's name is malformed");
	return 0;
}

static int add_setting(struct pg_startup *s, struct slice name,
		       struct slice value, struct refusal *why)
{
	static const struct slice reserved[] = {
		S_INIT("database"),
		S_INIT("options"),
		S_INIT("replication"),
		S_INIT("role"),
		S_INIT("session_authorization"),
		S_INIT("user"),
	};

	if (check_name(name, why) < 0)
		return -1;
	if (is_among(name, reserved, ARRAY_LEN(reserved)) ||
	    slice_starts_nocase(name, S("_pq_.")))
		return refusal_set(why, 403,
				   "%.*s cannot be set at start-up: the rule "
				   "says who logs in, where and how",
				   SLICE_FMT(name));
	pg_put_string(&s->settings, name);
	pg_put_string(&s->settings, value);
	return 0;
}

static bool is_space(uint8_t c)
{
	return slice_has(S(" \t\n\v\f\r"), c);
}

/* As the server splits them: a backslash keeps the next byte in the word. */
static bool take_word(struct reader *r, struct buf *word)
{
	buf_clear(word);
	while (rd_more(r)) {
		uint8_t c = rd_u8(r);

		if (c == '\\' && rd_more(r))
			buf_u8(word, rd_u8(r));
		else if (!is_space(c))
			buf_u8(word, c);
		else if (buf_len(word) > 0)
			break;
	}
	return buf_len(word) > 0;
}

static int add_assignment(struct pg_startup *s, struct slice text,
			  struct refusal *why)
{
	struct slice given = slice_head(slice_cut(&text, '='), NAME_LEN + 1);
	uint8_t name[NAME_LEN + 1];

	for (size_t i = 0; i < given.len; i++)
		name[i] = given.ptr[i] == '-' ? '_' : given.ptr[i];
	return add_setting(s, slice_of(name, given.len), text, why);
}

/*
 * Hosted services choose a cluster by words in `options`, so it is never passed
 * on. What it sets is, in parameters of their own.
 */
static int add_options(struct pg_startup *s, struct slice options,
		       struct refusal *why)
{
	AUTO(buf_fini) struct buf word = buf_new(options.len);

	for (struct reader r = rd_new(options); take_word(&r, &word);) {
		bool sets = slice_starts(buf_slice(&word), S("-c")) ||
			    slice_starts(buf_slice(&word), S("--"));

		if (slice_eq(buf_slice(&word), S("-c")))
			take_word(&r, &word);
		else if (sets)
			buf_consume(&word, strlen("-c"));
		if (!sets || !slice_has(buf_slice(&word), '='))
			return refusal_set(why, 403,
					   "options may hold only -c "
					   "NAME=VALUE and --NAME=VALUE");
		if (add_assignment(s, buf_slice(&word), why) < 0)
			return -1;
	}
	return 0;
}

static int add_parameter(struct pg_startup *s, struct slice name,
			 struct slice value, struct refusal *why)
{
	static const struct slice no[] = {S_INIT("false"), S_INIT("off"),
					  S_INIT("no"), S_INIT("0")};

	if (slice_eq(name, S("user"))) {
		s->user = value;
	} else if (slice_eq(name, S("database"))) {
		s->database = value;
	} else if (slice_starts(name, S("_pq_."))) {
		pg_put_string(&s->extensions, name);
		s->nextensions++;
	} else if (!slice_eq(name, S("options")) &&
		   !(slice_eq(name, S("replication")) &&
		     is_among(value, no, ARRAY_LEN(no)))) {
		return add_setting(s, name, value, why);
	}
	return 0;
}

int pg_startup_parse(struct slice parameters, struct pg_startup *out,
		     struct refusal *why)
{
	struct slice names[PG_SETTINGS_MAX], values[PG_SETTINGS_MAX], name;
	struct reader r = rd_new(parameters);
	size_t count = 0;

	*out = (struct pg_startup){.settings = buf_new(parameters.len),
				   .extensions = buf_new(parameters.len)};
	while ((name = pg_take_string(&r)).len > 0) {
		if (check_name(name, why) < 0)
			return -1;
		if (is_among(name, names, count))
			return refusal_set(why, 400, "%.*s is given twice",
					   SLICE_FMT(name));
		if (count == PG_SETTINGS_MAX)
			return refusal_set(why, 400,
					   "over %d start-up parameters",
					   PG_SETTINGS_MAX);
		names[count] = name;
		values[count++] = pg_take_string(&r);
	}
	if (!rd_done(&r))
		return refusal_set(why, 400,
				   "the start-up packet is malformed");
	/* These go first, since a parameter overrides them. */
	for (size_t i = 0; i < count; i++)
		if (slice_eq(names[i], S("options")) &&
		    add_options(out, values[i], why) < 0)
			return -1;
	for (size_t i = 0; i < count; i++)
		if (add_parameter(out, names[i], values[i], why) < 0)
			return -1;
	REQUIRE(!out->settings.bad && !out->extensions.bad);
	return 0;
}

void pg_startup_fini(struct pg_startup *s)
{
	buf_fini(&s->settings);
	buf_fini(&s->extensions);
}

void pg_put_startup(struct buf *out, const char *user, const char *database,
		    struct slice settings)
{
	AUTO(buf_fini) struct buf body = buf_new(out->cap);

	buf_be32(&body, PG_VERSION);
	pg_put_string(&body, S("user"));
	pg_put_string(&body, slice_str(user));
	pg_put_string(&body, S("database"));
	pg_put_string(&body, slice_str(database));
	pg_put_string(&body, settings);
	buf_be32(out, (uint32_t)(PG_LENGTH_LEN + buf_len(&body)));
	buf_put(out, buf_slice(&body));
	out->bad |= body.bad;
}
