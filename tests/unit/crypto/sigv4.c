#include "crypto/sigv4.h"

#include "unit/unit.h"

#define FIELDS_MAX 12

/* AWS's Signature Version 4 test suite, but for its folded field. */
#define SUITE_KEY "AKIDEXAMPLE:wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY"
#define SUITE_TIME 1440938160
static const struct vector {
	const char *method, *target, *fields, *body, *signature;
} suite[] = {
	{"GET", "/", "My-Header1:value2\nMy-Header1:value2\nMy-Header1:value1",
	 "",
	 "c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea"},
	{"GET", "/",
	 "My-Header1:value4\nMy-Header1:value1\nMy-Header1:value3\nMy-Header1:value2",
	 "",
	 "08c7e5a9acfcfeb3ab6b2185e75ce8b1deb5e634ec47601a50643f830c755c01"},
	{"GET", "/", "My-Header1: value1\nMy-Header2: \"a   b   c\"", "",
	 "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736"},
	{"GET",
	 "/-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
	 "", "",
	 "07ef7494c76fa4850883e2b006601f940f8a34d404d0cfa977f52a65bbf5f24f"},
	{"GET", "/ሴ", "", "",
	 "8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85"},
	{"GET", "/?Param1=value1", "", "",
	 "a67d582fa61cc504c4bae71f336f98b97f1ea3c7a6bfe1b6e45aec72011b9aeb"},
	{"GET", "/?Param-3=Value3&Param=Value2&%E1%88%B4=Value1", "", "",
	 "371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac"},
	{"GET", "/?Param2=value2&Param1=value1", "", "",
	 "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500"},
	{"GET", "/?Param1=value2&Param1=Value1", "", "",
	 "eedbc4e291e521cf13422ffca22be7d2eb8146eecf653089df300a15b2382bd1"},
	{"GET", "/?Param1=value2&Param1=value1", "", "",
	 "5772eed61e12b33fae39ee5e7012498b51d56abc0abb7c60486157bd471c4694"},
	{"GET",
	 "/?-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz=-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
	 "", "",
	 "9c3e54bfcdf0b19771a7f523ee5669cdf59bc7cc0884027167c21bb143a40197"},
	{"GET", "/", "", "",
	 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
	{"GET", "/?ሴ=bar", "", "",
	 "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04"},
	{"GET", "/example1/example2/../..", "", "",
	 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
	{"GET", "/example/..", "", "",
	 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
	{"GET", "/./", "", "",
	 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
	{"GET", "/./example", "", "",
	 "ef75d96142cf21edca26f06005da7988e4f8dc83a165a80865db7089db637ec5"},
	{"GET", "//", "", "",
	 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"},
	{"GET", "//example//", "", "",
	 "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84"},
	{"GET", "/example space/", "", "",
	 "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741"},
	{"GET", "/example/$delete", "", "",
	 "a853c9b21b528b19643d00910d35b83a10c366a10833ceefb45edd6c80e40f27"},
	{"POST", "/", "", "",
	 "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"},
	{"POST", "/", "My-Header1:value1", "",
	 "c5410059b04c1ee005303aed430f6e6645f61f4dc9e1461ec8f8916fdf18852c"},
	{"POST", "/", "My-Header1:VALUE1", "",
	 "cdbc9802e29d2942e5e10b5bccfdd67c5f22c7c4e8ae67b53629efa58b974b7d"},
	{"POST", "/",
	 "X-Amz-Security-Token:AQoDYXdzEPT//////////wEXAMPLEtc764bNrC9SAPBSM22wDOk4x4HIZ8j4FZTwdQWLWsKWHGBuFqwAeMicRXmxfpSPfIeoIYRqTflfKD8YUuwthAx7mSEI/qkPpKPi/kMcGdQrmGdeehM4IC1NtBmUpp2wUE8phUZampKsburEDy0KPkyQDYwT7WZ0wq5VSXDvp75YU9HFvlRd8Tx6q6fE8YQcHNVXAkiY9q6d+xo0rKwT38xVqr7ZD0u0iPPkUL64lIZbqBAz+scqKmlzm8FDrypNC9Yjc8fPOLn9FX9KSYvKTr4rvx3iSIlTJabIQwj2ICCR/oLxBA==",
	 "",
	 "85d96828115b5dc0cfc3bd16ad9e210dd772bbebba041836c64533a82be05ead"},
	{"POST", "/?Param1=value1", "", "",
	 "28038455d6de14eafc1f9222cf5aa6f1a96197d7deb8263271d420d138af7f11"},
	{"POST", "/",
	 "Content-Type:application/x-www-form-urlencoded; charset=utf8",
	 "Param1=value1",
	 "1a72ec8f64bd914b0e42e42607c7fbce7fb2c7465f63e3092b3b0d39fa77a6fe"},
	{"POST", "/", "Content-Type:application/x-www-form-urlencoded",
	 "Param1=value1",
	 "ff11897932ad3f4e8b18135d722051e5ac45fc38421b1da7b9d196a0fe09473a"},
};

/* The examples in "Authenticating Requests", in the S3 API Reference. */
#define S3_KEY "AKIAIOSFODNN7EXAMPLE:wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"
#define S3_TIME 1369353600

static struct sigv4 *signer(struct slice value, struct slice service,
			    time_t now)
{
	AUTO(aws_key_fini) struct aws_key key;
	struct err e;

	assert_int_equal(aws_key_parse(value, &key, &e), 0);
	return sigv4_new(&key, S("us-east-1"), service, now);
}

static struct buf sign(struct sigv4 *s, struct slice host,
		       const struct vector *v, struct slice payload)
{
	struct sigv4_field fields[FIELDS_MAX] = {
		{S("X-Amz-Date"), sigv4_time(s)}, {S("Host"), host}};
	struct sigv4_request req = {slice_str(v->method), slice_str(v->target),
				    fields, 2, payload};
	struct buf authorization = buf_new(4 * KIB);

	for (struct slice rest = slice_str(v->fields); rest.len > 0;) {
		struct sigv4_field *f = &fields[req.nfields++];

		f->value = slice_cut(&rest, '\n');
		f->name = slice_cut(&f->value, ':');
	}
	sigv4_sign(s, &req, &authorization);
	assert_slice(sigv4_signature(s), v->signature);
	return authorization;
}

TEST(matches_the_test_suite)
{
	for (size_t i = 0; i < ARRAY_LEN(suite); i++) {
		AUTO(sigv4_freep)
		struct sigv4 *s =
			signer(S(SUITE_KEY), S("service"), SUITE_TIME);
		uint8_t hash[SIGV4_HEX_LEN];
		struct buf value =
			sign(s, S("example.amazonaws.com"), &suite[i],
			     sigv4_hash(slice_str(suite[i].body), hash));

		buf_fini(&value);
	}
}

TEST(encodes_an_s3_path_once)
{
#define HASH "44ce7dd67c959e0d3524ffac1771dfbba87d2b6b4b4e99e42034a8b803f8b072"
#define SIGNATURE                                                              \
	"98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"
	static const char *const spellings[] = {"/test$file.text",
						"/test%24file.text"};

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
		const struct vector put = {
			"PUT", spellings[i],
			"Date:Fri, 24 May 2013 00:00:00 GMT\n"
			"x-amz-storage-class:REDUCED_REDUNDANCY\n"
			"x-amz-content-sha256:" HASH,
			NULL, SIGNATURE};
		AUTO(sigv4_freep)
		struct sigv4 *s = signer(S(S3_KEY), S("s3"), S3_TIME);
		AUTO(buf_fini)
		struct buf value = sign(s, S("examplebucket.s3.amazonaws.com"),
					&put, S(HASH));

		assert_slice(
			buf_slice(&value),
			"AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, SignedHeaders=date;host;x-amz-content-sha256;x-amz-date;x-amz-storage-class, Signature=" SIGNATURE);
	}
}

static void assert_chunk(struct sigv4 *s, size_t len, const char *signature)
{
	static uint8_t data[64 * KIB];

	sigv4_sign_chunk(s, slice_of(memset(data, 'a', len), len));
	assert_slice(sigv4_signature(s), signature);
}

#define STREAMING "STREAMING-AWS4-HMAC-SHA256-PAYLOAD"
#define CHUNKED_FIELDS                                                         \
	"x-amz-storage-class:REDUCED_REDUNDANCY\n"                             \
	"Content-Encoding:aws-chunked\n"                                       \
	"x-amz-decoded-content-length:66560\n"                                 \
	"x-amz-content-sha256:" STREAMING

TEST(signs_chunks)
{
	static const struct vector put = {
		"PUT", "/examplebucket/chunkObject.txt",
		CHUNKED_FIELDS "\nContent-Length:66824", NULL,
		"4f232c4386841ef735655705268965c44a0e4690baa4adea153f7db9fa80a0a9"};
	AUTO(sigv4_freep) struct sigv4 *s = signer(S(S3_KEY), S("s3"), S3_TIME);
	struct buf value = sign(s, S("s3.amazonaws.com"), &put, S(STREAMING));

	buf_fini(&value);
	assert_chunk(
		s, 64 * KIB,
		"ad80c730a21e5b8d04586a2213dd63b9a0e99e0e2307b0ade35a65485a288648");
	assert_chunk(
		s, KIB,
		"0055627c9e194cb4542bae2aa5492e3c1575bbb81b612b7d234b86a503ef5497");
	assert_chunk(
		s, 0,
		"b6c6ea8a5354eaf15b3cb7646744f4275b71ea724fed81ceb9323e279d449df9");
}

TEST(signs_trailers)
{
	static const struct vector put = {
		"PUT", "/examplebucket/chunkObject.txt",
		CHUNKED_FIELDS "-TRAILER\nx-amz-trailer:x-amz-checksum-crc32c",
		NULL,
		"106e2a8a18243abcf37539882f36619c00e2dfc72633413f02d3b74544bfeb8e"};
	AUTO(sigv4_freep) struct sigv4 *s = signer(S(S3_KEY), S("s3"), S3_TIME);
	struct buf value =
		sign(s, S("s3.amazonaws.com"), &put, S(STREAMING "-TRAILER"));

	buf_fini(&value);
	assert_chunk(
		s, 64 * KIB,
		"b474d8862b1487a5145d686f57f013e54db672cee1c953b3010fb58501ef5aa2");
	assert_chunk(
		s, KIB,
		"1c1344b170168f8e65b41376b44b20fe354e373826ccbbe2c1d40a8cae51e5c7");
	assert_chunk(
		s, 0,
		"2ca2aba2005185cf7159c6277faf83795951dd77a3a99e6e65d5c9f85863f992");
	sigv4_sign_trailers(s, S("x-amz-checksum-crc32c:sOO8/Q==\n"));
	assert_slice(
		sigv4_signature(s),
		"d81f82fc3505edab99d459891051a732e8730629a2e4a59689829ca17fe2e435");
}

TEST(reads_a_key_in_either_form)
{
	static const struct {
		const char *value, *token;
	} cases[] = {
		{"ID:s/+", ""},
		{"ID:s/+:to:ken\n", "to:ken"},
		{"{\"AccessKeyId\":\"ID\",\"SecretAccessKey\":\"s\\/\\u002B\",\"SessionToken\":null}",
		 ""},
		{"{\n \"Version\": 1,\n \"AccessKeyId\": \"ID\",\n \"Note\": \"a \\\" b\",\n \"SecretAccessKey\": \"s/+\",\n \"SessionToken\": \"t\"\n}\n",
		 "t"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(aws_key_fini) struct aws_key key;
		struct err e;

		assert_int_equal(
			aws_key_parse(slice_str(cases[i].value), &key, &e), 0);
		assert_slice(key.id, "ID");
		assert_slice(key.secret, "s/+");
		assert_slice(key.token, cases[i].token);
	}
}

TEST(refuses_what_is_no_key_without_quoting_it)
{
	static const char *const values[] = {
		"",
		"canary",
		":canary",
		"canary:",
		"I/D:canary",
		"ID:canary:a\r\nb",
		"ID:can ary",
		"{",
		"{}",
		"{\"AccessKeyId\":\"canary\"}",
		"{\"AccessKeyId\":\"a\",\"SecretAccessKey\":\"canary\"} x",
		"{\"AccessKeyId\":\"a\",\"SecretAccessKey\":\"canary\\n\"}",
		"{\"AccessKeyId\":\"a\",\"AccessKeyId\":\"b\",\"SecretAccessKey\":\"canary\"}",
		"{\"Credentials\":{\"AccessKeyId\":\"a\",\"SecretAccessKey\":\"canary\"}}",
	};

	for (size_t i = 0; i < ARRAY_LEN(values); i++) {
		AUTO(aws_key_fini) struct aws_key key;
		struct err e;

		assert_int_equal(aws_key_parse(slice_str(values[i]), &key, &e),
				 -1);
		assert_null(strstr(e.text, "canary"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(matches_the_test_suite),
		cmocka_unit_test(encodes_an_s3_path_once),
		cmocka_unit_test(signs_chunks),
		cmocka_unit_test(signs_trailers),
		cmocka_unit_test(reads_a_key_in_either_form),
		cmocka_unit_test(refuses_what_is_no_key_without_quoting_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
