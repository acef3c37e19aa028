#include "provider/service.h"

#include "base/json_scan.h"

const struct service *service_of(enum source_kind kind)
{
	static const struct service *const services[SOURCE_KINDS] = {
		[SOURCE_AWS] = &aws_service,
		[SOURCE_HASHICORP] = &hashicorp_service,
		[SOURCE_OAUTH2] = &oauth2_service,
		[SOURCE_GITHUB_APP] = &github_service,
	};

	return services[kind];
}

int service_read(struct job *j, uint16_t status, struct slice body,
		 struct err *e)
{
	struct slice json = jscan_value(body);

	if (status / 100 == 3)
		return err_set(
			e, ERR_INVALID,
			"status %u: a redirect, which is never followed; name the final URL",
			status);
	if (!jscan_is_object(json))
		json = S("");
	if (status / 100 == 2 && json.len == 0)
		return err_set(e, ERR_INVALID,
			       "the answer is not a JSON object");
	return service_of(j->source.kind)->read(j, status, json, e);
}

struct url service_aim(const struct job *j, struct service_request *r,
		       struct slice method)
{
	struct url url;
	struct err e;

	REQUIRE(url_parse(j->source.parts[SOURCE_TARGET], "", &url, &e) == 0);
	r->head.method = method;
	r->head.authority = url.authority;
	r->head.target = arena_join(&r->head.arena, url.path, url.query);
	return url;
}

void service_add(struct service_request *r, struct slice name,
		 const struct buf *value)
{
	REQUIRE(!value->bad);
	http_add(&r->head, name, arena_copy(&r->head.arena, buf_slice(value)));
}

bool service_is_token(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] <= ' ' || s.ptr[i] > '~')
			return false;
	return s.len > 0;
}

int service_refused(const struct refusal *known, uint16_t status,
		    struct slice word, struct err *e)
{
	for (const struct refusal *r = known; r->meaning != NULL; r++) {
		if (r->word != NULL && slice_eq(word, slice_str(r->word)))
			return err_set(e, r->code, "%s: %s", r->word,
				       r->meaning);
		if (r->word == NULL && r->status == status)
			return err_set(e, r->code, "status %u: %s", status,
				       r->meaning);
	}
	if (status >= 500 || status == 429)
		return err_set(e, ERR_UNAVAILABLE,
			       "status %u: the server is down or busy", status);
	return err_set(e, ERR_FAILED, "status %u: the server refused", status);
}
