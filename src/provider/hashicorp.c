/* A secret in either version of HashiCorp Vault's KV engine. */
#include "base/json_scan.h"
#include "provider/service.h"

static const struct refusal refusals[] = {
	{NULL, 403, ERR_DENIED,
	 "the login's token has expired, or may not read this path"},
	{NULL, 404, ERR_NOT_FOUND,
	 "there is no such secret; in KV version 2 the path is /v1/MOUNT/data/NAME"},
	{NULL, 503, ERR_UNAVAILABLE, "Vault is sealed, or down"},
	{0},
};

static int write_request(const struct job *j, struct service_request *out,
			 struct err *e)
{
	struct slice token = slice_trim(j->request.login);

	if (!service_is_token(token))
		return err_set(e, ERR_INVALID,
			       "the login is not a token of Vault's");
	service_aim(j, out, S("GET"));
	http_add(&out->head, S("X-Vault-Token"), token);
	/* A Vault Agent or Proxy may insist on it. */
	http_add(&out->head, S("X-Vault-Request"), S("true"));
	return 0;
}

/* Version 2 wraps the fields a second time, beside what it knows of them. */
static struct slice find_fields(const struct job *j, struct slice json)
{
	struct slice data = jscan_get(json, "data");

	if (slice_holds(j->source.parts[SOURCE_TARGET], S("/data/")) &&
	    jscan_get(jscan_get(data, "metadata"), "version").len > 0)
		return jscan_get(data, "data");
	return data;
}

static int take_value(struct job *j, struct slice fields, struct err *e)
{
	struct slice key, value, other;

	if (!jscan_is_object(fields))
		return err_set(e, ERR_INVALID, "the answer has no data");
	if (j->source.parts[SOURCE_FIELD].len > 0)
		return job_take_field(j, fields, e);
	if (!jscan_next(&fields, &key, &value) ||
	    jscan_next(&fields, &key, &other))
		return err_set(
			e, ERR_INVALID,
			"the secret does not have exactly one field; end the URL with #FIELD");
	return job_take_json(j, value, e);
}

/* lease_duration is no expiry here: KV gives it only as advice, of 32 days. */
static int read_answer(struct job *j, uint16_t status, struct slice json,
		       struct err *e)
{
	if (status != 200)
		return service_refused(refusals, status, S(""), e);
	if (take_value(j, find_fields(j, json), e) < 0)
		return -1;
	/* As auth/token/lookup-self gives it, which a prefix may take in. */
	if (slice_eq(buf_slice(&j->value), slice_trim(j->request.login)))
		return err_set(e, ERR_DENIED, "the value is the login itself");
	return 0;
}

const struct service hashicorp_service = {write_request, read_answer};
