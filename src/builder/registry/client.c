#include "builder/registry/client.h"

#include <curl/curl.h>
#include <jansson.h>

#include "base/mem.h"
#include "base/text.h"

#define TOKEN_ANSWER_MAX (256 * KIB)
#define AUTHORIZATION_MAX (SECRET_LEN_MAX + 8 * KIB)

#define MANIFEST_TYPES                                                         \
	"application/vnd.oci.image.index.v1+json, "                            \
	"application/vnd.oci.image.manifest.v1+json, "                         \
	"application/vnd.docker.distribution.manifest.list.v2+json, "          \
	"application/vnd.docker.distribution.manifest.v2+json"

struct registry {
	const struct registry_options *options;
	const struct remote *image;
	char *url; /* of the repository */
	struct web *web;
	struct buf authorization;
};

static void json_freep(json_t **j)
{
	json_decref(*j);
}

int registry_new(const struct registry_options *options,
		 const struct remote *image, struct registry **out,
		 struct err *e)
{
	AUTO(registry_freep) struct registry *r = NEW(struct registry);

	r->options = options;
	r->image = image;
	r->authorization = buf_new_wiped(AUTHORIZATION_MAX);
	r->url = xasprintf("%s://%s/v2/%s",
			   options->web.plain_http ? "http" : "https",
			   image->registry, image->repository);
	if (web_new(&options->web, r->url, &r->web, e) < 0)
		return -1;
	*out = TAKE(r);
	return 0;
}

void registry_freep(struct registry **r)
{
	if (*r == NULL)
		return;
	web_free((*r)->web);
	buf_fini(&(*r)->authorization);
	free((*r)->url);
	free(*r);
}

int registry_collect(void *buf, struct slice data, struct err *e)
{
	struct buf *out = buf;

	buf_put(out, data);
	if (out->bad)
		return err_set(e, ERR_LIMIT, "the answer is over %zu bytes",
			       out->cap);
	return 0;
}

static int refuse_login(const struct registry *r, long status, struct err *e)
{
	if (r->options->user != NULL)
		return err_set(
			e, ERR_DENIED,
			"access is denied (%ld): check the image's name, the user and the password",
			status);
	return err_set(
		e, ERR_DENIED,
		"access is denied (%ld): check the image's name, or pull it with --username",
		status);
}

/*
 * An answer to a request with a credential might repeat it: quote only codes.
 */
static int refuse_answer(const struct registry *r, const struct web_answer *a,
			 struct err *e)
{
	static const struct {
		long status;
		enum err_code code;
		const char *text;
	} known[] = {
		{400, ERR_FAILED, "the request was refused"},
		{404, ERR_NOT_FOUND, "the registry does not have it"},
		{429, ERR_UNAVAILABLE, "too many requests; wait, or log in"},
	};

	if (a->status == 401 || a->status == 403)
		return refuse_login(r, a->status, e);
	for (size_t i = 0; i < ARRAY_LEN(known); i++)
		if (known[i].status == a->status)
			return err_set(e, known[i].code, "%s (%ld)",
				       known[i].text, a->status);
	return err_set(e, ERR_UNAVAILABLE, "the server answered %ld",
		       a->status);
}

static void put_basic(const struct registry_options *o, struct buf *out)
{
	AUTO(buf_fini) struct buf pair = buf_new_wiped(AUTHORIZATION_MAX);

	if (o->user == NULL)
		return;
	buf_printf(&pair, "%s:", o->user);
	buf_put(&pair, secret_expose(o->password));
	buf_str(out, "Basic ");
	text_base64(out, buf_slice(&pair));
}

static void put_parameter(struct buf *url, const char *name, const char *value)
{
	char *escaped = curl_easy_escape(NULL, value, 0);

	REQUIRE(escaped != NULL);
	buf_printf(url, "%c%s=%s", slice_has(buf_slice(url), '?') ? '&' : '?',
		   name, escaped);
	curl_free(escaped);
}

static bool fits_in_field(struct slice token)
{
	for (size_t i = 0; i < token.len; i++)
		if (token.ptr[i] <= ' ' || token.ptr[i] > '~')
			return false;
	return token.len > 0 && token.len <= SECRET_LEN_MAX;
}

static int read_token(struct registry *r, struct slice body, struct err *e)
{
	AUTO(json_freep)
	json_t *answer = json_loadb((const char *)body.ptr, body.len, 0, NULL);
	struct slice token =
		slice_str(json_string_value(json_object_get(answer, "token")));

	if (token.len == 0)
		token = slice_str(json_string_value(
			json_object_get(answer, "access_token")));
	if (!fits_in_field(token))
		return err_set(e, ERR_INVALID,
			       "the answer holds no usable token");
	buf_str(&r->authorization, "Bearer ");
	buf_put(&r->authorization, token);
	return 0;
}

/*
 * The scope is ours to choose: a registry gets no token for more than a pull.
 */
static int fetch_token(struct registry *r, const struct challenge *c,
		       struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new_wiped(TOKEN_ANSWER_MAX);
	AUTO(buf_fini) struct buf login = buf_new_wiped(AUTHORIZATION_MAX);
	AUTO(buf_fini) struct buf url = buf_new(WEB_URL_MAX);
	AUTO(freep)
	char *scope = xasprintf("repository:%s:pull", r->image->repository);
	struct web_answer answer;

	buf_str(&url, c->realm);
	if (c->service[0] != '\0')
		put_parameter(&url, "service", c->service);
	put_parameter(&url, "scope", scope);
	buf_u8(&url, '\0');
	REQUIRE(!url.bad);
	put_basic(r->options, &login);

	struct web_request request = {(const char *)buf_slice(&url).ptr, NULL,
				      buf_slice(&login), registry_collect,
				      &body};
	if (web_get(r->web, &request, &answer, e) < 0)
		return -1;
	if (answer.status != 200)
		return refuse_answer(r, &answer, e);
	return read_token(r, buf_slice(&body), e);
}

static int log_in(struct registry *r, const struct challenge *c, struct err *e)
{
	buf_clear(&r->authorization);
	if (c->scheme == CHALLENGE_BEARER)
		return fetch_token(r, c, e) < 0 ? err_wrap(e, "get a token")
						: 0;
	if (c->scheme != CHALLENGE_BASIC || r->options->user == NULL)
		return refuse_login(r, 401, e);
	put_basic(r->options, &r->authorization);
	return 0;
}

int registry_get(struct registry *r, enum registry_part part, const char *name,
		 int (*on_data)(void *owner, struct slice data, struct err *e),
		 void *owner, struct err *e)
{
	bool is_blob = part == REGISTRY_BLOB;
	AUTO(freep)
	char *url = xasprintf("%s/%s/%s", r->url,
			      is_blob ? "blobs" : "manifests", name);
	struct web_request request = {url, is_blob ? NULL : MANIFEST_TYPES,
				      buf_slice(&r->authorization), on_data,
				      owner};
	struct web_answer answer;

	if (web_get(r->web, &request, &answer, e) < 0)
		return -1;
	/* At the start, and whenever a token has expired. */
	if (answer.status == 401) {
		if (log_in(r, &answer.challenge, e) < 0)
			return -1;
		request.authorization = buf_slice(&r->authorization);
		if (web_get(r->web, &request, &answer, e) < 0)
			return -1;
	}
	return answer.status == 200 ? 0 : refuse_answer(r, &answer, e);
}
