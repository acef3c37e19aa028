/* Who signed a request, which calls mint credentials, and signed chunks. */
#include "gateway/aws/chunks.h"
#include "gateway/aws/claim.h"
#include "gateway/aws/minting.h"
#include "unit/policy/fixture.h"

#define SCOPE "/20260101/eu-west-1/sqs/aws4_request"
#define SIGNED(credential)                                                     \
	"authorization:AWS4-HMAC-SHA256 Credential=" credential                \
	", SignedHeaders=host, Signature=0"
#define FORM "content-type:application/x-www-form-urlencoded"
#define JSON "content-type:application/x-amz-json-1.1"
#define TARGET(action) JSON "\nx-amz-target:" action

/* From a method, a space, a target, and lines of name:value. */
static struct http_msg head_of(const char *text)
{
	struct slice rest = slice_str(text);
	struct http_msg head = {.target = slice_cut(&rest, '\n')};

	head.method = slice_cut(&head.target, ' ');
	while (rest.len > 0) {
		struct slice value = slice_cut(&rest, '\n');
		struct slice name = slice_cut(&value, ':');

		http_add(&head, name, value);
	}
	return head;
}

TEST(tells_who_signed)
{
	static const struct {
		const char *head;
		enum aws_signer signer;
	} cases[] = {
		{"GET /", AWS_UNSIGNED},
		{"GET /\nauthorization:Bearer x", AWS_UNSIGNED},
		{"GET /\n" SIGNED(POLICY_PLACEHOLDER SCOPE), AWS_STAND_IN},
		{"GET /\n" SIGNED(POLICY_PLACEHOLDER "_aws" SCOPE),
		 AWS_STAND_IN},
		{"GET /?X-Amz-Credential=" POLICY_PLACEHOLDER
		 "%2F20260101%2Feu-west-1%2Fsqs%2Faws4_request",
		 AWS_STAND_IN},
		{"GET /\n" SIGNED("AKIAOWN" SCOPE), AWS_FOREIGN},
		{"GET /?x-amz-%63redential=AKIAOWN" SCOPE, AWS_FOREIGN},
		{"GET /?AWSAccessKeyId=AKIAOWN", AWS_FOREIGN},
		{"GET /\nauthorization:AWS4-HMAC-SHA256", AWS_FOREIGN},
		{"GET /\nauthorization:AWS " POLICY_PLACEHOLDER ":0",
		 AWS_UNREADABLE},
		{"GET /\n" SIGNED(POLICY_PLACEHOLDER
				  "/20260101/s3/aws4_request"),
		 AWS_UNREADABLE},
		{"GET /?X-Amz-Credential=" POLICY_PLACEHOLDER
		 "/20260101/a%0Ab/s3/aws4_request",
		 AWS_UNREADABLE},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini)
		struct http_msg head = head_of(cases[i].head);
		struct aws_claim claim = aws_claim_read(&head);

		if (claim.signer != cases[i].signer)
			fail_msg("%s", cases[i].head);
		if (claim.signer == AWS_STAND_IN) {
			assert_slice(claim.scope.service, "sqs");
			assert_slice(claim.scope.region, "eu-west-1");
		}
	}
}

TEST(removes_the_signature_and_nothing_else)
{
	AUTO(http_msg_fini)
	struct http_msg head = head_of(
		"GET /a%2Fb?X-Amz-Signature=1&acl&x-amz-security-%74oken=2&b=%20\n"
		"Authorization:1\nX-Amz-Date:2\nX-Amz-Acl:private");

	aws_claim_remove(&head);
	assert_slice(head.target, "/a%2Fb?acl&b=%20");
	assert_int_equal(head.nfields, 1);
	assert_slice(head.fields[0].value, "private");
}

#define MINTS "would put a new credential"
#define UNCLEAR "cannot be told"

static const struct call {
	const char *service, *head, *body;
	const char *refusal; /* NULL if it may go */
} calls[] = {
	{"sts", "POST /\n" FORM, "Action=GetCallerIdentity&Version=1"},
	{"sts", "POST /\n" FORM, "Action=AssumeRole"},
	{"sts", "GET /?Action=GetCallerIdentity", ""},
	{"sts", "POST /\n" FORM, "Action=GetSessionToken", MINTS},
	{"sts", "POST /\n" FORM, "Action=AssumeRoleWithSAML", MINTS},
	{"sts", "POST /\n" FORM, "Action=NotInventedYet", MINTS},
	{"sts", "POST /\n" FORM, "%41ction=Get%53essionToken", MINTS},
	{"sts", "POST /\n" FORM, "Action=AssumeRole;+action=AssumeRoot", MINTS},
	{"sts", "POST /?Action=AssumeRoot\n" FORM, "Action=AssumeRole", MINTS},
	{"sts", "POST /?Action=AssumeRole\n" FORM, "Operation=AssumeRoot",
	 MINTS},
	{"sts", "POST /\n" TARGET("Sts.GetSessionToken"), "{}", MINTS},
	{"sts", "POST /\n" TARGET("Sts.AssumeRole"), "a&Action=AssumeRoot",
	 MINTS},
	{"sts", "POST /service/Sts/operation/AssumeRoot", "", MINTS},
	{"sts", "POST /\n" FORM, "Version=1", UNCLEAR},
	{"sts", "POST /x\n" FORM, "Action=AssumeRole", UNCLEAR},
	{"sts", "POST /\ncontent-encoding:gzip\n" FORM, "Action=AssumeRole",
	 UNCLEAR},
	{"sts", "POST /?Action=AssumeRole\n" FORM "; charset=utf-16", "a",
	 UNCLEAR},
	{"sts", "POST /\n" FORM "\n" JSON, "Action=AssumeRole", UNCLEAR},
	{"iam", "POST /\n" FORM, "Action=ListUsers"},
	{"iam", "POST /\n" FORM, "Action=createaccesskey", MINTS},
	{"iam", "POST /\n" FORM, "Action=CreateAccessKey%00", UNCLEAR},
	{"ecr", "POST /\n" TARGET("a.b.ListImages"), "{}"},
	{"ecr", "POST /\n" TARGET("a.b.GetAuthorizationToken"), "{}", MINTS},
	{"ecr", "POST /\n" TARGET("a.GetAuthorizationToken,a.ListImages"), "{}",
	 UNCLEAR},
	{"codeartifact", "POST /v1/domains", ""},
	{"codeartifact", "POST /v1/authorization-token?domain=a", "", MINTS},
	{"codeartifact", "POST /v1/Authorization%2dtoken;x/", "", MINTS},
	{"sagemaker", "POST /endpoints/a/invocations", "anything"},
	{"sagemaker", "POST /\n" TARGET("S.CreatePresignedDomainUrl"), "{}",
	 MINTS},
	{"s3", "PUT /bucket/credentials/session?partNumber=1", ""},
	{"s3", "POST /?delete", ""},
	{"s3", "GET /?session", "", MINTS},
	{"s3express", "GET /?a&%73ession=", "", MINTS},
	{"s3", "PUT /minio/%61dmin/v3/add-service-account", "", MINTS},
	{"s3", "POST /\n" FORM, "", UNCLEAR},
	{"s3", "POST /?delete\n" FORM, "", UNCLEAR},
	{"s3", "POST /?delete\ncontent-type:Multipart/form-data", "", UNCLEAR},
	{"s3", "POST /?delete\n" JSON "\n" FORM, "", UNCLEAR},
	{"S3", "POST /\n" FORM, "", UNCLEAR},
	{"s3", "GET /?Action=AssumeRole", "", UNCLEAR},
	{"sqs", "POST /\n" FORM, "Action=GetSessionToken"},
};

TEST(refuses_minting_in_any_spelling)
{
	AUTO(policy_freep)
	struct policy *p = load(OPENED ALLOW("{domain: a.com}") RULES(
		"{rule_id: r, destination: {exact_host: a.com}, "
		"supported_http_methods: [GET], aws_sigv4: {"
		"credential_reference_id: k, services: [sts], regions: ['*'], "
		"allow_minting: ['sts:AssumeRole']}}"));

	for (const struct call *c = calls; c < calls + ARRAY_LEN(calls); c++) {
		AUTO(http_msg_fini) struct http_msg head = head_of(c->head);
		struct aws_minting m = {policy_binding(p, 0),
					slice_str(c->service), &head,
					slice_str(c->body)};
		struct refusal why = {0};
		bool refused = aws_minting_check(&m, &why) < 0;

		if (refused != (c->refusal != NULL) ||
		    (refused && strstr(why.reason, c->refusal) == NULL))
			fail_msg("%s\n%s\n%s", c->head, c->body, why.reason);
	}
}

#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"
#define MARK ";chunk-signature=" ZEROS "\r\n"
#define CHUNKS "3" MARK "a\r\n\r\n1" MARK "b\r\n0" MARK
#define TRAILERS "X-Sum: 1\r\nx-amz-trailer-signature:" ZEROS "\r\n\r\n"

static struct sigv4 *signer_new(void)
{
	static const struct aws_key key = {S_INIT("id"), S_INIT("secret")};

	return sigv4_new(&key, S("us-east-1"), S("s3"), 0);
}

/* Feeds it `step` bytes at a time. */
static int recode(struct slice body, bool has_trailers, size_t step,
		  struct buf *out, struct err *e)
{
	AUTO(sigv4_freep) struct sigv4 *s = signer_new();
	struct aws_chunks *c = aws_chunks_new(s, has_trailers);
	int result = 0;

	for (; result == 0 && body.len > 0; body = slice_skip(body, step)) {
		struct slice in = slice_head(body, step), piece;

		while ((result = aws_chunks_next(c, &in, &piece, e)) > 0)
			buf_put(out, piece);
	}
	if (result == 0)
		result = aws_chunks_end(c, e);
	aws_chunks_free(c);
	return result;
}

static void put_signed(struct buf *out, const char *before,
		       const struct sigv4 *s, const char *after)
{
	buf_printf(out, "%s%.*s\r\n%s", before, SLICE_FMT(sigv4_signature(s)),
		   after);
}

TEST(signs_chunks_however_they_are_split)
{
	AUTO(sigv4_freep) struct sigv4 *s = signer_new();
	AUTO(buf_fini) struct buf expected = buf_new(KIB);

	sigv4_sign_chunk(s, S("a\r\n"));
	put_signed(&expected, "3;chunk-signature=", s, "a\r\n\r\n");
	sigv4_sign_chunk(s, S("b"));
	put_signed(&expected, "1;chunk-signature=", s, "b\r\n");
	sigv4_sign_chunk(s, S(""));
	put_signed(&expected, "0;chunk-signature=", s, "X-Sum: 1\r\n");
	sigv4_sign_trailers(s, S("x-sum:1\n"));
	put_signed(&expected, "x-amz-trailer-signature:", s, "\r\n");

	for (size_t step = 1; step <= buf_len(&expected); step++) {
		AUTO(buf_fini) struct buf out = buf_new(KIB);
		struct err e;

		assert_int_equal(
			recode(S(CHUNKS TRAILERS), true, step, &out, &e), 0);
		assert_true(slice_eq(buf_slice(&out), buf_slice(&expected)));
	}
}

TEST(refuses_broken_chunks)
{
	static const struct {
		const char *body;
		bool has_trailers;
		const char *error;
	} cases[] = {
		{"", false, "too early"},
		{"3" MARK "a", false, "too early"},
		{CHUNKS "\r\n", true, "too early"},
		{CHUNKS "x", false, "too early"},
		{"1\r\na\r\n", false, "malformed"},
		{"-1" MARK, false, "malformed"},
		{"1" MARK "ab\r\n", false, "malformed"},
		{CHUNKS TRAILERS, false, "malformed"},
		{CHUNKS TRAILERS "a:b\r\n", true, "malformed"},
		{"100001" MARK, false, "longer than"},
		{"10000000000000001" MARK, false, "longer than"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf out = buf_new(KIB);
		struct err e;

		assert_int_equal(recode(slice_str(cases[i].body),
					cases[i].has_trailers, KIB, &out, &e),
				 -1);
		assert_contains(e.text, cases[i].error);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tells_who_signed),
		cmocka_unit_test(removes_the_signature_and_nothing_else),
		cmocka_unit_test(refuses_minting_in_any_spelling),
		cmocka_unit_test(signs_chunks_however_they_are_split),
		cmocka_unit_test(refuses_broken_chunks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
