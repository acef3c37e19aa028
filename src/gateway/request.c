#include "gateway/request.h"

#include "base/text.h"
#include "scrub/filter.h"

#define KEY_LEN_MAX 64 /* longer than any that is listed here */

/*
 * These lists hold names as squeeze() leaves them. One that starts with '*'
 * stands for any that ends so.
 */
static const struct slice credential_fields[] = {
	S_INIT("*authorization"),
	S_INIT("cookie"),
	S_INIT("*apikey"),
	S_INIT("*apitoken"),
	S_INIT("*authtoken"),
	S_INIT("*accesstoken"),
	S_INIT("*securitytoken"),
	S_INIT("*sessiontoken"),
	S_INIT("*subscriptionkey"),
	S_INIT("*applicationkey"),
	S_INIT("privatetoken"),
	S_INIT("jobtoken"),
	S_INIT("deploytoken"),
	S_INIT("xauthkey"),
	S_INIT("xvaulttoken"),
	S_INIT("fastlykey"),
	{0},
};

static const struct slice credential_keys[] = {
	S_INIT("key"),
	S_INIT("token"),
	S_INIT("auth"),
	S_INIT("*apikey"),
	S_INIT("*apitoken"),
	S_INIT("*authtoken"),
	S_INIT("*accesstoken"),
	S_INIT("*securitytoken"),
	S_INIT("authorization"),
	S_INIT("oauthtoken"),
	S_INIT("privatetoken"),
	S_INIT("jobtoken"),
	S_INIT("clientsecret"),
	S_INIT("subscriptionkey"),
	S_INIT("sig"),
	S_INIT("awsaccesskeyid"),
	S_INIT("googleaccessid"),
	S_INIT("xamzcredential"),
	S_INIT("xamzsignature"),
	S_INIT("xgoogcredential"),
	S_INIT("xgoogsignature"),
	{0},
};

/* Frameworks take these in place of the method, the path or the host. */
static const struct slice override_fields[] = {
	S_INIT("*methodoverride"),  S_INIT("xhttpmethod"),
	S_INIT("xoriginalmethod"),  S_INIT("xforwardedmethod"),
	S_INIT("xoriginalurl"),	    S_INIT("xoriginaluri"),
	S_INIT("xrewriteurl"),	    S_INIT("xforwardeduri"),
	S_INIT("xforwardedprefix"), S_INIT("xforwardedhost"),
	S_INIT("xoriginalhost"),    S_INIT("xhost"),
	S_INIT("forwarded"),	    {0},
};

static const struct slice override_keys[] = {
	S_INIT("-method"),
	S_INIT("-httpmethod"),
	S_INIT("*methodoverride"),
	{0},
};

/* Decoding took out the real ones; to some servers these are the same. */
static const struct slice framing_fields[] = {
	S_INIT("host"),
	S_INIT("contentlength"),
	S_INIT("transferencoding"),
	{0},
};

static const struct slice unreadable_offers[] = {
	S_INIT("grpcacceptencoding"),
	S_INIT("connectacceptencoding"),
	S_INIT("secwebsocketextensions"),
	S_INIT("availabledictionary"),
	S_INIT("aim"),
	{0},
};

/*
 * Servers fold names: CGI makes '-' and '_' alike, and PHP also '.', ' ' and
 * '['. So only letters and digits count, in lower case, after a '-' if the name
 * starts with a mark. Of a long name, only the end is kept.
 */
static struct slice squeeze(struct slice name, uint8_t room[static KEY_LEN_MAX])
{
	size_t first = KEY_LEN_MAX;
	bool marked = false;

	for (size_t i = name.len; i > 0 && first > 1; i--) {
		uint8_t c = name.ptr[i - 1];

		if (ascii_is_alnum(c))
			room[--first] = ascii_lower(c);
		if (c != ' ' && c != '+' && c != '[')
			marked = !ascii_is_alnum(c);
	}
	if (marked)
		room[--first] = '-';
	return slice_of(room + first, KEY_LEN_MAX - first);
}

static bool is_listed(struct slice squeezed, const struct slice *list)
{
	for (; list->len > 0; list++)
		if (list->ptr[0] == '*'
			    ? slice_ends(squeezed, slice_skip(*list, 1))
			    : slice_eq(squeezed, *list))
			return true;
	return false;
}

struct cleaning {
	const struct treatment *treatment;
	const struct policy *policy;
	const struct host *host;
	struct buf *removed;
};

/* Notes the name, as it was sent, if it goes. */
static bool is_barred(const struct cleaning *c, struct slice name,
		      struct slice squeezed, const struct slice *credentials,
		      const struct slice *overrides)
{
	if (!(c->treatment->guarded && is_listed(squeezed, credentials)) &&
	    !(c->treatment->narrowed && is_listed(squeezed, overrides)))
		return false;
	if (c->removed != NULL) {
		buf_str(c->removed, buf_len(c->removed) > 0 ? ", " : "");
		buf_put(c->removed, name);
	}
	return true;
}

static bool is_unwanted_field(struct slice name, const void *cleaning)
{
	const struct cleaning *c = cleaning;
	uint8_t room[KEY_LEN_MAX];
	struct slice squeezed = squeeze(name, room);

	/* A CDN's own fields can send a request to another of its customers. */
	if (slice_starts(squeezed, S("fastly")) &&
	    !slice_eq(squeezed, S("fastlykey")))
		return true;
	return is_listed(squeezed, framing_fields) ||
	       (c->treatment->scrubbed &&
		is_listed(squeezed, unreadable_offers)) ||
	       is_barred(c, name, squeezed, credential_fields, override_fields);
}

static bool is_named(struct slice name, const void *squeezed)
{
	uint8_t room[KEY_LEN_MAX];

	return slice_eq(squeeze(name, room), *(const struct slice *)squeezed);
}

void request_remove(struct http_msg *m, const char *name)
{
	uint8_t room[KEY_LEN_MAX];
	struct slice squeezed = squeeze(slice_str(name), room);

	http_remove_if(m, is_named, &squeezed);
}

/*
 * A field that some rule binds on this host is a credential, whatever its name.
 */
static void remove_bound_fields(struct http_msg *m, const struct policy *p,
				const struct host *host)
{
	const struct binding *b;

	for (size_t i = 0; (b = policy_binding(p, i)) != NULL; i++)
		if (b->kind == BINDING_HEADER && host_eq(b->host, host))
			request_remove(m, b->header);
}

/* So is a parameter. The guest's goes too where ours may take its place. */
static bool is_bound_key(struct slice squeezed, const struct cleaning *c)
{
	const struct binding *b;

	if (!c->treatment->guarded && !c->treatment->carries_secret)
		return false;
	for (size_t i = 0; (b = policy_binding(c->policy, i)) != NULL; i++)
		if (b->kind == BINDING_QUERY && host_eq(b->host, c->host) &&
		    is_named(slice_str(b->parameter), &squeezed))
			return true;
	return false;
}

static bool is_unwanted_key(struct slice key, const struct cleaning *c)
{
	uint8_t room[KEY_LEN_MAX];
	struct slice squeezed = squeeze(key, room);

	return is_bound_key(squeezed, c) ||
	       is_barred(c, key, squeezed, credential_keys, override_keys);
}

static bool is_unwanted_pair(struct slice pair, const struct cleaning *c)
{
	AUTO(buf_fini) struct buf decoded = buf_new(pair.len);

	text_unpercent(&decoded, slice_cut(&pair, '='));

	struct slice rest = buf_slice(&decoded), key = slice_cut(&rest, '\0');
	/* To Rails and PHP, key[0] is a part of key. */
	struct slice stem = slice_head(key, slice_find(key, '['));

	return is_unwanted_key(key, c) ||
	       (stem.len < key.len && is_unwanted_key(stem, c));
}

/* Some servers split at ';' too. What stays is left exactly as it was. */
static void clean_query(struct http_msg *m, const struct cleaning *c)
{
	size_t path_len = slice_find(m->target, '?');
	struct slice rest = slice_skip(m->target, path_len);

	if (rest.len == 0)
		return;

	struct buf kept = buf_over(arena_alloc(&m->arena, m->target.len, 1),
				   m->target.len);

	buf_put(&kept, slice_head(m->target, path_len));
	while (rest.len > 0) {
		uint8_t separator = rest.ptr[0];
		size_t len = 1;

		while (len < rest.len && rest.ptr[len] != '&' &&
		       rest.ptr[len] != ';')
			len++;

		struct slice pair = slice_skip(slice_head(rest, len), 1);

		if (!is_unwanted_pair(pair, c)) {
			buf_u8(&kept,
			       buf_len(&kept) == path_len ? '?' : separator);
			buf_put(&kept, pair);
		}
		rest = slice_skip(rest, len);
	}
	m->target = buf_slice(&kept);
}

/* A part of a compressed body cannot be decoded. */
static void limit_codings(struct http_msg *m)
{
	const struct slice name = S("accept-encoding");
	bool is_partial = http_next(m, S("range"), NULL) != NULL;

	for (struct http_field *f = NULL; (f = http_next(m, name, f));) {
		size_t room = 2 * f->value.len;
		struct buf kept =
			buf_over(arena_alloc(&m->arena, room, 1), room);
		enum filter_coding coding;

		for (struct slice rest = f->value; rest.len > 0;) {
			struct slice item = slice_trim(slice_cut(&rest, ','));
			struct slice weight = item;

			if (is_partial ||
			    !filter_coding_parse(
				    slice_trim(slice_cut(&weight, ';')),
				    &coding))
				continue;
			buf_str(&kept, buf_len(&kept) > 0 ? ", " : "");
			buf_put(&kept, item);
		}
		f->value =
			buf_len(&kept) > 0 ? buf_slice(&kept) : S("identity");
	}
}

void request_clean(struct http_msg *m, const struct treatment *t,
		   const struct policy *p, const struct host *host,
		   struct buf *removed)
{
	const struct cleaning cleaning = {t, p, host, removed};

	http_remove_if(m, is_unwanted_field, &cleaning);
	if (t->guarded)
		remove_bound_fields(m, p, host);
	if (t->guarded || t->narrowed)
		clean_query(m, &cleaning);
	if (t->scrubbed) {
		limit_codings(m);
		/* Some servers take silence as an offer of any coding. */
		if (slice_starts_nocase(http_value(m, S("content-type")),
					S("application/grpc")))
			http_add(m, S("grpc-accept-encoding"), S("identity"));
	}
}
