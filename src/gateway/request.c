#include "gateway/request.h"

#include "base/text.h"
#include "scrub/filter.h"

#define KEY_LEN_MAX 64 /* longer than any that is listed here */

/* In these lists, a name that starts with '*' stands for any that ends so. */
static const struct slice credential_fields[] = {
	S_INIT("*authorization"),   S_INIT("cookie"),
	S_INIT("*api-key"),	    S_INIT("*apikey"),
	S_INIT("*api-token"),	    S_INIT("*auth-token"),
	S_INIT("*access-token"),    S_INIT("*security-token"),
	S_INIT("*session-token"),   S_INIT("*subscription-key"),
	S_INIT("*application-key"), S_INIT("private-token"),
	S_INIT("job-token"),	    S_INIT("deploy-token"),
	S_INIT("x-auth-key"),	    S_INIT("x-vault-token"),
	S_INIT("fastly-key"),	    {0},
};

static const struct slice credential_keys[] = {
	S_INIT("key"),
	S_INIT("token"),
	S_INIT("auth"),
	S_INIT("*api-key"),
	S_INIT("*apikey"),
	S_INIT("*api-token"),
	S_INIT("*auth-token"),
	S_INIT("*access-token"),
	S_INIT("*security-token"),
	S_INIT("authorization"),
	S_INIT("oauth-token"),
	S_INIT("private-token"),
	S_INIT("job-token"),
	S_INIT("client-secret"),
	S_INIT("subscription-key"),
	S_INIT("sig"),
	S_INIT("awsaccesskeyid"),
	S_INIT("googleaccessid"),
	S_INIT("x-amz-credential"),
	S_INIT("x-amz-signature"),
	S_INIT("x-goog-credential"),
	S_INIT("x-goog-signature"),
	{0},
};

/* Frameworks take these in place of the method, the path or the host. */
static const struct slice override_fields[] = {
	S_INIT("*method-override"),   S_INIT("x-http-method"),
	S_INIT("x-original-method"),  S_INIT("x-forwarded-method"),
	S_INIT("x-original-url"),     S_INIT("x-original-uri"),
	S_INIT("x-rewrite-url"),      S_INIT("x-forwarded-uri"),
	S_INIT("x-forwarded-prefix"), S_INIT("x-forwarded-host"),
	S_INIT("x-original-host"),    S_INIT("x-host"),
	S_INIT("forwarded"),	      {0},
};

static const struct slice override_keys[] = {
	S_INIT("-method"),
	S_INIT("$httpmethod"),
	S_INIT("*method-override"),
	{0},
};

/* CGI makes '-' and '_' alike, and PHP does the same to '.' and ' '. */
static uint8_t fold(uint8_t c)
{
	return c == '_' || c == '.' || c == ' ' || c == '+' ? '-'
							    : ascii_lower(c);
}

static bool ends_alike(struct slice name, struct slice end)
{
	if (name.len < end.len)
		return false;
	for (size_t i = 1; i <= end.len; i++)
		if (fold(name.ptr[name.len - i]) != fold(end.ptr[end.len - i]))
			return false;
	return true;
}

static bool is_alike(struct slice a, struct slice b)
{
	return a.len == b.len && ends_alike(a, b);
}

static bool is_listed(struct slice name, const struct slice *list)
{
	for (; list->len > 0; list++)
		if (list->ptr[0] == '*' ? ends_alike(name, slice_skip(*list, 1))
					: is_alike(name, *list))
			return true;
	return false;
}

struct cleaning {
	const struct treatment *treatment;
	struct buf *removed;
};

static bool is_barred(const struct cleaning *c, struct slice name,
		      const struct slice *credentials,
		      const struct slice *overrides)
{
	if (!(c->treatment->guarded && is_listed(name, credentials)) &&
	    !(c->treatment->narrowed && is_listed(name, overrides)))
		return false;
	if (c->removed != NULL) {
		buf_str(c->removed, buf_len(c->removed) > 0 ? ", " : "");
		buf_put(c->removed, name);
	}
	return true;
}

static bool is_unwanted_field(struct slice name, const void *cleaning)
{
	/* A CDN's own fields can send a request to another of its customers. */
	if (slice_starts_nocase(name, S("fastly-")) &&
	    !slice_eq_nocase(name, S("fastly-key")))
		return true;
	return is_barred(cleaning, name, credential_fields, override_fields);
}

static bool is_named(struct slice name, const void *wanted)
{
	return is_alike(name, slice_str(wanted));
}

void request_remove(struct http_msg *m, const char *name)
{
	http_remove_if(m, is_named, name);
}

/* A field that some rule binds on this host is a credential, whatever its name.
 */
static void remove_bound_fields(struct http_msg *m, const struct policy *p,
				const struct host *host)
{
	const struct binding *b;

	for (size_t i = 0; (b = policy_binding(p, i)) != NULL; i++)
		if (host_eq(b->host, host))
			request_remove(m, b->header);
}

static bool is_unwanted_pair(struct slice pair, const struct cleaning *c)
{
	char room[3 * KEY_LEN_MAX];
	struct buf decoded = buf_over(room, sizeof(room));
	struct slice spelt = slice_cut(&pair, '=');

	text_unpercent(&decoded, slice_head(spelt, sizeof(room)));

	/* key[] and key[0] are the same key to Rails and PHP. */
	struct slice rest = buf_slice(&decoded), key = slice_cut(&rest, '[');

	return is_barred(c, key, credential_keys, override_keys);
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

static bool offers_unreadable(struct slice name, UNUSED const void *arg)
{
	static const struct slice fields[] = {
		S_INIT("*-accept-encoding"), /* gRPC's, Connect's */
		S_INIT("sec-websocket-extensions"),
		S_INIT("available-dictionary"),
		S_INIT("a-im"),
		{0},
	};

	return is_listed(name, fields);
}

void request_clean(struct http_msg *m, const struct treatment *t,
		   const struct policy *p, const struct host *host,
		   struct buf *removed)
{
	const struct cleaning cleaning = {t, removed};

	http_remove(m, S("host"));
	http_remove_if(m, is_unwanted_field, &cleaning);
	if (t->guarded)
		remove_bound_fields(m, p, host);
	if (t->guarded || t->narrowed)
		clean_query(m, &cleaning);
	if (t->scrubbed) {
		http_remove_if(m, offers_unreadable, NULL);
		limit_codings(m);
		/* Some servers take silence as an offer of any coding. */
		if (slice_starts_nocase(http_value(m, S("content-type")),
					S("application/grpc")))
			http_add(m, S("grpc-accept-encoding"), S("identity"));
	}
}
