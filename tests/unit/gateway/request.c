#include "gateway/request.h"

#include "unit/gateway/support.h"

static const struct treatment none = {0}, guarded = {.guarded = true},
			      narrowed = {.narrowed = true},
			      scrubbed = {.scrubbed = true},
			      all = {.guarded = true,
				     .narrowed = true,
				     .scrubbed = true};

static void clean(struct http_msg *m, const struct treatment *t)
{
	AUTO(policy_freep)
	struct policy *p =
		load(ALLOW("{wildcard_domain: '*.example.com'}") OPENED RULES(
			RULE("a", "exact_host: " API,
			     BINDING("x-bound-here", "a", ""), "GET", "")
				RULE("b", "exact_host: " OTHER,
				     BINDING("x-bound-elsewhere", "b", ""),
				     "GET", "")));
	struct host host = host_of(API);

	request_clean(m, t, p, &host, NULL);
}

/* `names` is divided by spaces. Each is sent twice. */
static void check_fields(const char *names, const struct treatment *t,
			 bool kept)
{
	for (struct slice rest = slice_str(names); rest.len > 0;) {
		AUTO(http_msg_fini) struct http_msg m = {0};
		struct slice name = slice_cut(&rest, ' ');

		http_add(&m, name, S("1"));
		http_add(&m, name, S("2"));
		clean(&m, t);
		if (m.nfields != (kept ? 2 : 0))
			fail_msg("%.*s: %zu are left", SLICE_FMT(name),
				 m.nfields);
	}
}

static void check_target(const char *sent, const struct treatment *t,
			 const char *expected)
{
	AUTO(http_msg_fini) struct http_msg m = {.target = slice_str(sent)};

	clean(&m, t);
	assert_slice(m.target, expected);
}

static void check_keys(const char *keys, const struct treatment *t,
		       const struct treatment *sparing)
{
	for (struct slice rest = slice_str(keys); rest.len > 0;) {
		struct slice key = slice_cut(&rest, ' ');
		AUTO(freep)
		char *target = xasprintf("/?%.*s=1", SLICE_FMT(key));

		check_target(target, t, "/");
		check_target(target, sparing, target);
	}
}

TEST(credential_fields_go_where_the_host_is_guarded)
{
	static const char names[] =
		"Authorization X-Serverless-Authorization Cookie X-Api-Key x_api_key x.api.key apikey "
		"X-Api-Token X-Auth-Token X-Access-Token X-Amz-Security-Token X-Session-Token "
		"Ocp-Apim-Subscription-Key DD-Application-Key PRIVATE-TOKEN Job-Token Deploy-Token "
		"X-Auth-Key X-Vault-Token Fastly-Key X-Bound-Here x_bound_here";

	check_fields(names, &guarded, false);
	check_fields(names, &narrowed, true);
}

TEST(override_fields_go_where_a_rule_narrows)
{
	static const char names[] =
		"X-HTTP-Method-Override x_method_override X-HTTP-Method X-Original-Method "
		"X-Forwarded-Method X-Original-URL X-Original-URI X-Rewrite-URL X-Forwarded-Uri "
		"X-Forwarded-Prefix X-Forwarded-Host X-Original-Host X-Host Forwarded";

	check_fields(names, &narrowed, false);
	check_fields(names, &guarded, true);
}

TEST(fields_that_could_name_another_site_always_go)
{
	check_fields(
		"Host Fastly-Host Fastly_FF Content_Length Transfer.Encoding",
		&none, false);
}

TEST(other_fields_stay)
{
	check_fields(
		"Idempotency-Key X-Cookie Sec-WebSocket-Key X-Api-Key-Name key X-Bound-Elsewhere",
		&all, true);
}

TEST(query_keys_go_in_any_spelling)
{
	check_keys(
		"key token auth api_key API-KEY api.key api+key api%20key api%5Fkey %6b%65%79 key[] key%5B0%5D "
		"+token api[key accessToken key%00x hapikey api_token auth_token access_token X-Amz-Security-Token authorization oauth_token "
		"private_token job_token client_secret subscription-key sig AWSAccessKeyId GoogleAccessId "
		"X-Amz-Credential X-Amz-Signature X-Goog-Credential X-Goog-Signature",
		&guarded, &narrowed);
	check_keys(
		"_method %20_method [_method] _method%00 %5Fmethod .method $httpMethod _HttpMethod_override",
		&narrowed, &guarded);
}

TEST(the_rest_of_a_target_is_untouched)
{
	static const char *const cases[][2] = {
		{"/key=1&key=2", "/key=1&key=2"},
		{"/a?", "/a?"},
		{"/a?&&b=%zz;;c", "/a?&&b=%zz;;c"},
		{"/a?monkey=key&page_token=1", "/a?monkey=key&page_token=1"},
		{"/a?method=1&_key=2&f[key]=3", "/a?method=1&_key=2&f[key]=3"},
		{"/a?key", "/a"},
		{"/a?key=1&key=2&b=%2F+", "/a?b=%2F+"},
		{"/a?b&key=1;c=?", "/a?b;c=?"},
		{"/a?b;key=1", "/a?b"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		check_target(cases[i][0], &all, cases[i][1]);
}

TEST(only_what_the_scrubber_reads_is_offered)
{
	static const char *const cases[][2] = {
		{"Accept-Encoding: gzip,br,zstd,deflate\n",
		 "Accept-Encoding: gzip, br, zstd, deflate\n"},
		{"Accept-Encoding: dcb, GZIP ;q=0.5, *\n",
		 "Accept-Encoding: GZIP ;q=0.5\n"},
		{"Accept-Encoding: br\nAccept-Encoding: compress\n",
		 "Accept-Encoding: br\nAccept-Encoding: identity\n"},
		{"Accept-Encoding: \n", "Accept-Encoding: identity\n"},
		{"Accept-Encoding: gzip\nRange: bytes=1-\n",
		 "Accept-Encoding: identity\nRange: bytes=1-\n"},
		{"Sec-WebSocket-Extensions: permessage-deflate\n", ""},
		{"Available-Dictionary: :a:\nA-IM: vcdiff\n", ""},
		{"Connect-Accept-Encoding: gzip\n", ""},
		{"Content-Type: application/grpc+proto\ngrpc-accept-encoding: snappy\n",
		 "Content-Type: application/grpc+proto\ngrpc-accept-encoding: identity\n"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini) struct http_msg m = {0};

		add_fields(&m, cases[i][0]);
		clean(&m, &guarded);
		assert_fields(&m, cases[i][0]);
		clean(&m, &scrubbed);
		assert_fields(&m, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			credential_fields_go_where_the_host_is_guarded),
		cmocka_unit_test(override_fields_go_where_a_rule_narrows),
		cmocka_unit_test(fields_that_could_name_another_site_always_go),
		cmocka_unit_test(other_fields_stay),
		cmocka_unit_test(query_keys_go_in_any_spelling),
		cmocka_unit_test(the_rest_of_a_target_is_untouched),
		cmocka_unit_test(only_what_the_scrubber_reads_is_offered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
