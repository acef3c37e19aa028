/* OAuth 2's client-credentials and refresh-token grants (RFC 6749, 4.4 and 6).
 */
#include "base/json_scan.h"
#include "base/text.h"
#include "provider/service.h"

#define LIFETIME_MAX_S UINT32_MAX

/* Section 5.2, and the word of RFC 8707 and of GitHub. */
static const struct refusal refusals[] = {
	{"invalid_client", 0, ERR_DENIED,
	 "check client_id and client_secret, or try the other client_auth"},
	{"incorrect_client_credentials", 0, ERR_DENIED,
	 "check client_id and client_secret"},
	{"invalid_grant", 0, ERR_DENIED,
	 "the refresh token has expired or was revoked; set the secret again"},
	{"bad_refresh_token", 0, ERR_DENIED,
	 "the refresh token has expired or was revoked; set the secret again"},
	{"invalid_scope", 0, ERR_DENIED, "the client may not have that scope"},
	{"invalid_target", 0, ERR_DENIED,
	 "the client may not have that resource"},
	{"unauthorized_client", 0, ERR_DENIED,
	 "the client may not use this grant"},
	{"unsupported_grant_type", 0, ERR_INVALID,
	 "the server does not offer this grant"},
	{"invalid_request", 0, ERR_INVALID,
	 "the server may want a scope, an audience or the other client_auth"},
	{NULL, 401, ERR_DENIED, "check client_id and client_secret"},
	{0},
};

/* Appendix B. */
static void put_encoded(struct buf *out, struct slice s)
{
	for (size_t i = 0; i < s.len; i++) {
		if (ascii_is_alnum(s.ptr[i]) || slice_has(S("-._~"), s.ptr[i]))
			buf_u8(out, s.ptr[i]);
		else
			buf_printf(out, "%%%02X", s.ptr[i]);
	}
}

static void put_parameter(struct buf *out, const char *name, struct slice value)
{
	if (value.len == 0)
		return;
	buf_printf(out, "&%s=", name);
	put_encoded(out, value);
}

/* Section 2.3.1: each half is encoded first. */
static void add_basic(const struct source *s, struct service_request *out)
{
	AUTO(buf_fini) struct buf pair = buf_new_wiped(3 * SOURCE_MAX);
	AUTO(buf_fini) struct buf value = buf_new_wiped(5 * SOURCE_MAX);

	put_encoded(&pair, s->parts[SOURCE_CLIENT_ID]);
	buf_u8(&pair, ':');
	put_encoded(&pair, s->parts[SOURCE_CLIENT_SECRET]);
	buf_str(&value, "Basic ");
	text_base64(&value, buf_slice(&pair));
	service_add(out, S("Authorization"), &value);
}

static int write_request(const struct job *j, struct service_request *out,
			 UNUSED struct err *e)
{
	const struct slice *parts = j->source.parts;
	struct buf *form = &out->body;

	service_aim(j, out, S("POST"));
	http_add(&out->head, S("Accept"), S("application/json"));
	http_add(&out->head, S("Content-Type"),
		 S("application/x-www-form-urlencoded"));
	buf_str(form, parts[SOURCE_REFRESH_TOKEN].len > 0
			      ? "grant_type=refresh_token"
			      : "grant_type=client_credentials");
	put_parameter(form, "refresh_token", parts[SOURCE_REFRESH_TOKEN]);
	put_parameter(form, "scope", parts[SOURCE_SCOPE]);
	put_parameter(form, "audience", parts[SOURCE_AUDIENCE]);
	put_parameter(form, "resource", parts[SOURCE_RESOURCE]);
	if (parts[SOURCE_CLIENT_SECRET].len > 0 &&
	    !slice_eq(parts[SOURCE_CLIENT_AUTH], S("post"))) {
		add_basic(&j->source, out);
		return 0;
	}
	put_parameter(form, "client_id", parts[SOURCE_CLIENT_ID]);
	put_parameter(form, "client_secret", parts[SOURCE_CLIENT_SECRET]);
	return 0;
}

/* One that comes with client credentials is not needed (section 4.4.3). */
static int take_refresh_token(struct job *j, struct slice value, struct err *e)
{
	AUTO(buf_fini) struct buf token = buf_new_wiped(SOURCE_MAX);
	AUTO(buf_fini) struct buf trial = buf_new_wiped(SOURCE_MAX);
	struct slice old = j->source.parts[SOURCE_REFRESH_TOKEN];
	struct source next = j->source;

	if (old.len == 0 || value.len == 0)
		return 0;
	bool is_text = jscan_string(&token, value);
	next.parts[SOURCE_REFRESH_TOKEN] = buf_slice(&token);
	if (!is_text ||
	    (buf_len(&token) > 0 && source_encode(&next, &trial, e) < 0))
		return err_set(e, ERR_INVALID,
			       "the new refresh_token cannot be stored");
	if (!slice_eq(buf_slice(&token), old))
		buf_put(&j->refresh_token, buf_slice(&token));
	return 0;
}

/* Counted from before the request, so that it errs early. */
static int take_lifetime(struct job *j, struct slice value, struct err *e)
{
	uint64_t seconds;

	if (value.len == 0)
		return 0;
	if (!jscan_is_string(value) && !slice_has(value, 'e') &&
	    !slice_has(value, 'E'))
		value = slice_cut(&value, '.');
	if (!jscan_u64(value, LIFETIME_MAX_S, &seconds))
		return err_set(e, ERR_INVALID,
			       "expires_in is not a number of seconds");
	/* Some servers say 0 of a token that does not expire. */
	j->expires_ms = seconds > 0 ? j->began_ms + seconds * 1000 : 0;
	return 0;
}

static int read_answer(struct job *j, uint16_t status, struct slice json,
		       struct err *e)
{
	struct slice token = jscan_get(json, "access_token");
	struct slice error = jscan_get(json, "error");
	uint8_t room[64];
	struct buf word = buf_over(room, sizeof(room));

	/* Some refuse with a 200. */
	if (status / 100 != 2 || (token.len == 0 && error.len > 0)) {
		if (!jscan_string(&word, error))
			buf_clear(&word);
		return service_refused(refusals, status, buf_slice(&word), e);
	}
	/* First, because the old one is spent whatever else is wrong. */
	if (take_refresh_token(j, jscan_get(json, "refresh_token"), e) < 0)
		return -1;
	if (!jscan_is_string(token))
		return err_set(e, ERR_INVALID,
			       "the answer has no access_token");
	if (job_take_json(j, token, e) < 0)
		return -1;
	if (!service_is_token(buf_slice(&j->value)))
		return err_set(e, ERR_INVALID,
			       "the access_token is not visible ASCII");
	return take_lifetime(j, jscan_get(json, "expires_in"), e);
}

const struct service oauth2_service = {write_request, read_answer};
