#include "server/data/proxy_fields.h"

#include "base/buf.h"

/* A name that ends in "-" stands for all that begin with it. */
static const char *const of_hop[] = {"proxy-", "host", "expect", "trailer",
				     NULL};
static const char *const kept_from_guest[] = {
	"authorization",      "cookie", "x-api-key", "x-access-token",
	"x-forwarded-prefix", NULL,
};

/* These would command a proxy in front of us, or pass for our own. */
static const char *const never_from_guest[] = {
	"proxy-", "x-accel-", "x-sendfile", "x-request-id", "trailer", NULL,
};

/*
 * These would act on the whole origin, let other origins read, prompt for a
 * password, or command a cache.
 */
static const char *const kept_from_caller[] = {
	"set-cookie",
	"set-cookie2",
	"set-login",
	"clear-site-data",
	"strict-transport-security",
	"public-key-pins",
	"expect-ct",
	"alt-svc",
	"accept-ch",
	"critical-ch",
	"nel",
	"report-to",
	"reporting-endpoints",
	"origin-agent-cluster",
	"service-worker-allowed",
	"use-as-dictionary",
	"sec-session-",
	"secure-session-",
	"access-control-",
	"www-authenticate",
	"cache-control",
	"cdn-cache-control",
	"surrogate-control",
	"x-content-type-options",
	NULL,
};

static bool is_listed(const char *const *names, struct slice name)
{
	for (; *names != NULL; names++) {
		struct slice listed = slice_str(*names);

		if (slice_ends(listed, S("-"))
			    ? slice_starts_nocase(name, listed)
			    : slice_eq_nocase(name, listed))
			return true;
	}
	return false;
}

bool proxy_is_of_hop(struct slice name)
{
	return is_listed(of_hop, name);
}

static void add_other_protocols(struct slice list, struct slice token,
				struct http_msg *to)
{
	struct buf kept =
		buf_over(arena_alloc(&to->arena, list.len + 1, 1), list.len);

	while (list.len > 0) {
		struct slice item = slice_trim(slice_cut(&list, ','));

		if (item.len == 0 || slice_holds(item, token))
			continue;
		if (buf_len(&kept) > 0)
			buf_u8(&kept, ',');
		buf_put(&kept, item);
	}
	if (buf_len(&kept) > 0)
		http_add(to, S("sec-websocket-protocol"), buf_slice(&kept));
}

void proxy_request_fields(const struct http_msg *from, struct slice token,
			  struct http_msg *to)
{
	for (size_t i = 0; i < from->nfields; i++) {
		const struct http_field *f = &from->fields[i];

		if (slice_eq_nocase(f->name, S("sec-websocket-protocol")))
			add_other_protocols(f->value, token, to);
		else if (!proxy_is_of_hop(f->name) &&
			 !is_listed(kept_from_guest, f->name) &&
			 !slice_holds(f->value, token))
			http_add(to, f->name, f->value);
	}
}

/* A redirect to one of the guest's own paths stays within the proxy. */
static struct slice copy_value(const struct http_field *f, struct slice prefix,
			       struct arena *a)
{
	size_t len = prefix.len + f->value.len;
	struct buf value = buf_over(arena_alloc(a, len + 1, 1), len);

	if (slice_eq_nocase(f->name, S("location")) &&
	    slice_starts(f->value, S("/")) &&
	    !slice_starts(f->value, S("//")) && !slice_starts(f->value, prefix))
		buf_put(&value, prefix);
	buf_put(&value, f->value);
	return buf_slice(&value);
}

void proxy_response_fields(const struct http_msg *from, struct slice prefix,
			   struct http_msg *to)
{
	for (size_t i = 0; i < from->nfields; i++) {
		const struct http_field *f = &from->fields[i];

		if (!is_listed(never_from_guest, f->name) &&
		    !is_listed(kept_from_caller, f->name))
			http_add(to, arena_copy(&to->arena, f->name),
				 copy_value(f, prefix, &to->arena));
	}
	/*
	 * A browser obeys every policy, so the guest's own can only add to it.
	 */
	http_add(to, S("content-security-policy"),
		 S("sandbox allow-scripts allow-forms"));
	http_add(to, S("x-content-type-options"), S("nosniff"));
}

void proxy_site_fields(const struct http_msg *from, struct http_msg *to)
{
	for (size_t i = 0; i < from->nfields; i++) {
		const struct http_field *f = &from->fields[i];

		if (!is_listed(never_from_guest, f->name))
			http_add(to, arena_copy(&to->arena, f->name),
				 arena_copy(&to->arena, f->value));
	}
}
