/* AWS Secrets Manager's GetSecretValue. */
#include "base/json_scan.h"
#include "base/text.h"
#include "crypto/sigv4.h"
#include "provider/service.h"

#define FIELDS_MAX 5
#define STORED_MAX (64 * KIB) /* AWS's own limit */

static const struct refusal refusals[] = {
	{"ResourceNotFoundException", 0, ERR_NOT_FOUND,
	 "there is no such secret"},
	{"AccessDeniedException", 0, ERR_DENIED,
	 "the login may not call secretsmanager:GetSecretValue on it"},
	{"UnrecognizedClientException", 0, ERR_DENIED,
	 "AWS does not know the login's key"},
	{"InvalidSignatureException", 0, ERR_DENIED,
	 "check the login's secret key and this machine's clock"},
	{"ExpiredTokenException", 0, ERR_DENIED,
	 "the login's session has expired"},
	{"DecryptionFailure", 0, ERR_DENIED,
	 "the secret's KMS key cannot be used"},
	{"InvalidRequestException", 0, ERR_INVALID,
	 "the secret may be scheduled for deletion"},
	{"ThrottlingException", 0, ERR_UNAVAILABLE, "too many requests"},
	{0},
};

static void sign(struct service_request *r, struct sigv4 *signer)
{
	AUTO(buf_fini) struct buf value = buf_new_wiped(SERVICE_REQUEST_MAX);
	const struct http_msg *head = &r->head;
	struct sigv4_field fields[FIELDS_MAX] = {{S("Host"), head->authority}};
	uint8_t hash[SIGV4_HEX_LEN];

	REQUIRE(head->nfields < FIELDS_MAX);
	for (size_t i = 0; i < head->nfields; i++)
		fields[i + 1] = (struct sigv4_field){head->fields[i].name,
						     head->fields[i].value};
	sigv4_sign(
		signer,
		&(struct sigv4_request){head->method, head->target, fields,
					head->nfields + 1,
					sigv4_hash(buf_slice(&r->body), hash)},
		&value);
	service_add(r, S("Authorization"), &value);
}

static int write_request(const struct job *j, struct service_request *out,
			 struct err *e)
{
	AUTO(aws_key_fini) struct aws_key key = {0};
	AUTO(sigv4_freep) struct sigv4 *signer = NULL;
	struct slice id = j->source.parts[SOURCE_TARGET];
	struct http_msg *head = &out->head;
	struct source_arn arn;

	if (source_arn_parse(id, &arn, e) < 0)
		return -1;
	if (aws_key_parse(j->request.login, &key, e) < 0)
		return err_wrap(e, "the login");
	signer = sigv4_new(&key, arn.region, S("secretsmanager"),
			   (time_t)(j->began_ms / 1000));
	head->method = S("POST");
	head->authority = arena_copy(&head->arena, slice_str(arn.host.text));
	head->target = S("/");
	http_add(head, S("Content-Type"), S("application/x-amz-json-1.1"));
	http_add(head, S("X-Amz-Target"), S("secretsmanager.GetSecretValue"));
	http_add(head, S("X-Amz-Date"),
		 arena_copy(&head->arena, sigv4_time(signer)));
	if (key.token.len > 0)
		http_add(head, S("X-Amz-Security-Token"),
			 arena_copy(&head->arena, key.token));
	buf_str(&out->body, "{\"SecretId\":");
	text_json(&out->body, id);
	buf_u8(&out->body, '}');
	sign(out, signer);
	return 0;
}

/* The type may be written NAMESPACE#NAME:DETAIL. */
static int refused(uint16_t status, struct slice json, struct err *e)
{
	AUTO(buf_fini) struct buf type = buf_new_wiped(KIB);
	struct slice rest = jscan_string(&type, jscan_get(json, "__type"))
				    ? buf_slice(&type)
				    : S("");
	struct slice name = slice_cut(&rest, ':');

	if (slice_has(name, '#'))
		slice_cut(&name, '#');
	return service_refused(refusals, status, name, e);
}

static bool read_stored(struct slice json, struct buf *out)
{
	AUTO(buf_fini) struct buf base64 = buf_new_wiped(2 * STORED_MAX);
	struct slice text = jscan_get(json, "SecretString");

	if (text.len > 0)
		return jscan_string(out, text);
	return jscan_string(&base64, jscan_get(json, "SecretBinary")) &&
	       text_unbase64(out, buf_slice(&base64)) && !out->bad;
}

static int read_answer(struct job *j, uint16_t status, struct slice json,
		       struct err *e)
{
	AUTO(buf_fini) struct buf stored = buf_new_wiped(STORED_MAX);

	if (status != 200)
		return refused(status, json, e);
	if (!read_stored(json, &stored))
		return err_set(e, ERR_INVALID, "the answer holds no secret");
	if (j->source.parts[SOURCE_FIELD].len > 0)
		return job_take_field(j, jscan_value(buf_slice(&stored)), e);
	return job_take(j, buf_slice(&stored), e);
}

const struct service aws_service = {write_request, read_answer};
