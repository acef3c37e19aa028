#include "gateway/aws/claim.h"

#include "base/text.h"
#include "crypto/sigv4.h"

#define NAME_LEN_MAX 64

static const struct slice signing_names[] = {
	S_INIT("authorization"),	 S_INIT("x-amz-algorithm"),
	S_INIT("x-amz-credential"),	 S_INIT("x-amz-date"),
	S_INIT("x-amz-expires"),	 S_INIT("x-amz-region-set"),
	S_INIT("x-amz-s3session-token"), S_INIT("x-amz-security-token"),
	S_INIT("x-amz-signature"),	 S_INIT("x-amz-signedheaders"),
};

bool aws_name_is(struct slice sent, struct slice name)
{
	uint8_t room[NAME_LEN_MAX];
	struct buf plain = buf_over(room, sizeof(room));

	text_unpercent(&plain, slice_head(sent, sizeof(room)));
	return slice_eq_nocase(slice_trim(buf_slice(&plain)), name);
}

/* Decoded, or empty. */
static struct slice parameter(struct http_msg *head, struct slice name)
{
	struct slice query = head->target;

	for (slice_cut(&query, '?'); query.len > 0;) {
		struct slice value = slice_cut(&query, '&');

		if (!aws_name_is(slice_cut(&value, '='), name))
			continue;
		struct buf plain = buf_over(
			arena_alloc(&head->arena, value.len + 1, 1), value.len);

		text_unpercent(&plain, value);
		return buf_slice(&plain);
	}
	return S("");
}

static bool is_scope_name(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (!ascii_is_alnum(s.ptr[i]) && !slice_has(S("-_"), s.ptr[i]))
			return false;
	return s.len > 0 && s.len <= SIGV4_NAME_MAX;
}

/* KEY/DATE/REGION/SERVICE/aws4_request, or a key alone in older schemes. */
static struct aws_claim read_credential(struct slice text, bool presigned)
{
	struct aws_claim claim = {AWS_UNREADABLE, .presigned = presigned};
	struct slice key = slice_cut(&text, '/');
	struct aws_scope scope;

	slice_cut(&text, '/');
	scope.region = slice_cut(&text, '/');
	scope.service = slice_cut(&text, '/');
	if (is_scope_name(scope.region) && is_scope_name(scope.service) &&
	    slice_eq(text, S("aws4_request"))) {
		claim.signer = AWS_STAND_IN;
		claim.scope = scope;
	}
	if (!slice_starts(key, S(POLICY_PLACEHOLDER)))
		claim.signer = AWS_FOREIGN;
	return claim;
}

static struct slice credential_in(struct slice parts)
{
	while (parts.len > 0) {
		struct slice value = slice_trim(slice_cut(&parts, ','));

		if (slice_eq(slice_cut(&value, '='), S("Credential")))
			return value;
	}
	return S("");
}

struct aws_claim aws_claim_read(struct http_msg *head)
{
	struct slice rest = http_value(head, S("authorization"));
	struct slice scheme = slice_cut(&rest, ' ');

	if (slice_starts(scheme, S("AWS4-")))
		return read_credential(credential_in(rest), false);
	if (slice_eq(scheme, S("AWS")))
		return read_credential(slice_cut(&rest, ':'), false);

	struct slice credential = parameter(head, S("X-Amz-Credential"));

	if (credential.len == 0)
		credential = parameter(head, S("AWSAccessKeyId"));
	return credential.len > 0 ? read_credential(credential, true)
				  : (struct aws_claim){AWS_UNSIGNED};
}

static bool is_for_signing(struct slice name, UNUSED const void *arg)
{
	for (size_t i = 0; i < ARRAY_LEN(signing_names); i++)
		if (aws_name_is(name, signing_names[i]))
			return true;
	return false;
}

void aws_claim_remove(struct http_msg *head)
{
	struct buf kept =
		buf_over(arena_alloc(&head->arena, head->target.len, 1),
			 head->target.len);
	struct slice query = head->target, path = slice_cut(&query, '?');

	http_remove_if(head, is_for_signing, NULL);
	buf_put(&kept, path);
	while (query.len > 0) {
		struct slice pair = slice_cut(&query, '&');

		if (is_for_signing(slice_head(pair, slice_find(pair, '=')),
				   NULL))
			continue;
		buf_u8(&kept, buf_len(&kept) == path.len ? '?' : '&');
		buf_put(&kept, pair);
	}
	head->target = buf_slice(&kept);
}
