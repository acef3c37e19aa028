#include "storage/s3_url.h"

#include "base/mem.h"
#include "base/stores.h"
#include "base/text.h"
#include "base/url.h"
#include "crypto/sigv4.h"

#define BUCKET_LEN 63
#define PREFIX_LEN 512

static bool is_made_of(struct slice s, const char *marks, size_t most)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) &&
		    !slice_has(slice_str(marks), s.ptr[i]))
			return false;
	return s.len > 0 && s.len <= most;
}

static int invalid(const char *why, struct err *e)
{
	return err_set(e, ERR_INVALID, "the URL of the blobs %s", why);
}

static const char *decoded(struct arena *a, struct slice s)
{
	AUTO(buf_fini) struct buf plain = buf_new_wiped(STORES_URL_SIZE);

	text_unpercent(&plain, s);
	return arena_str(a, buf_slice(&plain));
}

static const char *joined(struct arena *a, const char *first, struct slice s,
			  const char *last)
{
	AUTO(freep)
	char *text = xasprintf("%s%.*s%s", first, SLICE_FMT(s), last);

	return arena_str(a, slice_str(text));
}

static int read_query(struct slice query, struct s3_url *u,
		      const char **endpoint, struct err *e)
{
	const struct {
		const char *name, **value;
	} known[] = {
		{"endpoint", endpoint},
		{"region", &u->region},
		{"ca", &u->ca},
		{"credentials", &u->credentials},
	};

	while (query.len > 0) {
		struct slice value = slice_cut(&query, '&');
		struct slice name = slice_cut(&value, '=');
		size_t i = 0;

		while (i < ARRAY_LEN(known) &&
		       !slice_eq(name, slice_str(known[i].name)))
			i++;
		if (i == ARRAY_LEN(known) || *known[i].value != NULL)
			return invalid(
				"takes only endpoint, region, ca and credentials, each once",
				e);
		*known[i].value = decoded(&u->arena, value);
	}
	if (u->region == NULL)
		u->region = "us-east-1";
	if (!is_made_of(slice_str(u->region), "-_", SIGV4_NAME_MAX))
		return invalid("has a malformed region", e);
	if ((u->ca != NULL && u->ca[0] != '/') ||
	    (u->credentials != NULL && u->credentials[0] != '/'))
		return invalid("must name files by their absolute paths", e);
	return 0;
}

static int read_prefix(struct slice path, struct s3_url *u, struct err *e)
{
	if (slice_ends(path, S("/")))
		path = slice_head(path, path.len - 1);
	u->prefix = joined(&u->arena, "", path, path.len > 0 ? "/" : "");
	for (struct slice rest = slice_str(u->prefix); rest.len > 0;) {
		struct slice part = slice_cut(&rest, '/');

		if (!is_made_of(part, "._-", PREFIX_LEN) ||
		    part.ptr[0] == '.' || path.len > PREFIX_LEN)
			return invalid(
				"has a prefix that is not of plain names: letters, digits, '.', '_' and '-'",
				e);
	}
	return 0;
}

/* Amazon's certificates do not cover a bucket's name with a dot in it. */
static int find_server(const char *endpoint, struct s3_url *u, struct err *e)
{
	struct arena *a = &u->arena;
	bool is_in_host = endpoint == NULL && strchr(u->bucket, '.') == NULL;
	struct url url;

	if (endpoint == NULL)
		endpoint =
			joined(a,
			       is_in_host ? joined(a, "https://",
						   slice_str(u->bucket), ".s3.")
					  : "https://s3.",
			       slice_str(u->region), ".amazonaws.com");
	if (url_parse(slice_str(endpoint), "", &url, e) < 0 ||
	    url.path.len > 1 || url.query.len > 0)
		return invalid("needs an endpoint such as https://HOST:PORT",
			       e);
	u->host = arena_str(a, url.authority);
	u->origin =
		joined(a, url.tls ? "https://" : "http://", url.authority, "");
	u->root = is_in_host ? "/" : joined(a, "/", slice_str(u->bucket), "/");
	return 0;
}

int s3_url_parse(struct slice text, struct s3_url *out, struct err *e)
{
	struct slice query = slice_skip(text, strlen("s3://")), user = {0};
	struct slice path = slice_cut(&query, '?');
	struct slice bucket = slice_cut(&path, '/');
	const char *endpoint = NULL;

	if (!slice_starts(text, S("s3://")) || text.len >= STORES_URL_SIZE)
		return invalid("must start with s3://", e);
	if (slice_has(bucket, '@'))
		user = slice_cut(&bucket, '@');
	if (!is_made_of(bucket, ".-", BUCKET_LEN) || bucket.ptr[0] == '.')
		return invalid("has no valid bucket", e);
	out->bucket = arena_str(&out->arena, bucket);
	if (read_prefix(path, out, e) < 0 ||
	    read_query(query, out, &endpoint, e) < 0 ||
	    find_server(endpoint, out, e) < 0)
		return -1;
	if ((user.len > 0) == (out->credentials != NULL))
		return invalid(
			"needs either KEY:SECRET@ before the bucket, or credentials=FILE",
			e);
	if (user.len > 0 && aws_key_parse(slice_str(decoded(&out->arena, user)),
					  &out->key, e) < 0)
		return invalid("has a malformed KEY:SECRET", e);
	return 0;
}

void s3_url_fini(struct s3_url *u)
{
	aws_key_fini(&u->key);
	arena_fini(&u->arena);
}
