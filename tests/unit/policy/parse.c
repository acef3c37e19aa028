/* Reading policies, and writing their normal form. */
#include "unit/policy/fixture.h"

#define KEY BINDING("x-key", "key", "")
#define WITH_RULE(destination, bindings, methods, more)                        \
	ALLOW("") OPENED RULES(RULE("r", destination, bindings, methods, more))
#define WITH_DESTINATION(fields) WITH_RULE(fields, KEY, "GET", "")
#define WITH_BINDINGS(list) WITH_RULE("exact_host: a.com", list, "GET", "")
#define WITH_METHODS(list) WITH_RULE("exact_host: a.com", KEY, list, "")
#define WITH_OPTIONS(fields) WITH_RULE("exact_host: a.com", KEY, "GET", fields)

static struct err refusal(struct slice text)
{
	AUTO(policy_freep) struct policy *p = NULL;
	struct err e = {0};

	if (policy_parse(text, &p, &e) == 0)
		fail_msg("accepted: %.*s", SLICE_FMT(slice_head(text, 400)));
	assert_null(p);
	return e;
}

TEST(defaults_are_left_out)
{
	AUTO(policy_freep)
	struct policy *p = load(
		"{\"egress\": {\"default_action\": \"deny\", \"allow\": null},"
		"\"tls_interception\": \"off\", \"network_credential_rules\": [],"
		"\"tls_interception_exemptions\": []}");
	AUTO(freep) char *json = normal_form(p);

	assert_string_equal(json, "{\n"
				  "  \"version\": \"v1\",\n"
				  "  \"egress\": {\n"
				  "    \"default_action\": \"deny\",\n"
				  "    \"allow\": [],\n"
				  "    \"deny\": []\n"
				  "  }\n"
				  "}\n");
}

TEST(values_are_normalised_and_read_back)
{
	static const struct {
		const char *text, *part;
	} cases[] = {
		{ALLOW("{domain: ' API.Example.COM.. '}"),
		 "{\"domain\": \"api.example.com\"}"},
		{ALLOW("{wildcard_domain: '*.A.com.'}"),
		 "{\"wildcard_domain\": \"*.a.com\"}"},
		{ALLOW("{ip: '::ffff:192.0.2.1'}"), "{\"ip\": \"192.0.2.1\"}"},
		{ALLOW("{ip: '2001:DB8:0::1'}"), "{\"ip\": \"2001:db8::1\"}"},
		{ALLOW("{cidr: 192.0.2.77/24}"),
		 "{\"cidr\": \"192.0.2.0/24\"}"},
		{ALLOW("{cidr: '::ffff:192.0.2.1/120'}"), "\"192.0.2.0/24\""},
		{ALLOW("{domain: a.com, ports: [443, 22, '443']}"),
		 "\"ports\": [22, 443]}"},
		{ALLOW("{domain: a.com, ip: null, ports: null}"),
		 "{\"domain\": \"a.com\"}"},
		{ALLOW("{domain: a.com, path_prefix: /v1/, methods: [TRACE]}")
			 OPENED,
		 "\"methods\": [\"TRACE\"], \"path_prefix\": \"/v1/\"}"},
		{ALLOW("") "tls_interception: true",
		 "\"tls_interception\": \"on\""},
		{ALLOW("") EXEMPT("{domain: a.com, port: 8443}"),
		 "\"port\": 8443}"},
		{WITH_DESTINATION("exact_host: A.com, port: 443"),
		 "{\"exact_host\": \"a.com\"}"},
		{WITH_DESTINATION(
			 "exact_host: a.com, port: 1, path_prefix: '/a;b c'"),
		 "\"port\": 1, \"path_prefix\": \"/a;b c\"}"},
		{WITH_METHODS("PUT, HEAD, DELETE, POST, GET, PUT"),
		 "[\"GET\", \"POST\", \"HEAD\", \"DELETE\", \"PUT\"]"},
		{WITH_BINDINGS(BINDING("Z", "Key", "") BINDING("A", "k", "")),
		 "\"k\"},\n        {\"header_name\": \"z\", \"credential_reference_id\": \"Key\"}"},
		{WITH_BINDINGS(BINDING(
			 "a", "0A1B2C3D-0000-4000-8000-00000000ABCD", "")),
		 "0a1b2c3d-0000-4000-8000-00000000abcd"},
		{WITH_BINDINGS(BINDING("a", "k", "format: '{secret}'")),
		 "\"k\"}"},
		{WITH_BINDINGS(BINDING("a", "k", "format: 't=\"{secret}\"'")),
		 "\"format\": \"t=\\\"{secret}\\\"\""},
		{WITH_BINDINGS(BINDING("a", "k", "basic_user: ''")),
		 "\"basic_user\": \"\""},
		{WITH_OPTIONS(
			 "placeholder_env: [B, _a], foreign_credentials: allow"),
		 "[\"B\", \"_a\"],\n      \"foreign_credentials\": \"allow\""},
		/* An exemption of something else leaves a rule enforceable. */
		{WITH_OPTIONS("") EXEMPT(
			 "{domain: a.com, port: 8443}, {wildcard_domain: '*.a.com'}"),
		 "8443"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].text);
		AUTO(freep) char *json = normal_form(p);
		AUTO(policy_freep) struct policy *again = load(json);
		AUTO(freep) char *second = normal_form(again);

		assert_contains(json, cases[i].part);
		assert_string_equal(second, json);
	}
}

struct mistake {
	const char *text, *message;
};

static void expect_refusals(const struct mistake *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct err e = refusal(slice_str(cases[i].text));

		assert_contains(e.text, cases[i].message);
		assert_contains(e.text, "line ");
		assert_int_equal(e.code, ERR_INVALID);
	}
}

static const struct mistake in_egress[] = {
	{"", "the policy is empty"},
	{"{}", "\"egress\" is required"},
	{"[]", "expected keys and values"},
	{"egress: {}", "egress: \"default_action\" is required"},
	{"egress: {default_action: alow}", "did you mean \"allow\""},
	{ALLOW("") "version: v2", "line 2: version: unknown value"},
	{ALLOW("") "tls_intercept: on", "did you mean \"tls_interception\""},
	{ALLOW("") "egress: {default_action: allow}", "duplicate key"},
	{EGRESS("allow", "denny: []"), "did you mean \"deny\""},
	{EGRESS("allow", "deny: {domain: a.com}"), "expected a list"},
	{ALLOW("") "deny: []",
	 "line 2: deny: unknown key here; it belongs under egress"},
	{EGRESS("deny", "tls_interception: on"), "belongs at the top level"},
	{ALLOW("{domain: \u201ca.com\u201d}"), "curly quotes"},
	{ALLOW("{domain: a.com\u200b}"), "invisible character"},
	{ALLOW("a.com"), "as in {domain: ...}"},
	{ALLOW("192.0.2.0/24"), "as in {cidr: ...}"},
	{ALLOW("null"), "egress.allow[0]: expected keys"},
	{ALLOW("{ports: [1]}"), "exactly one of"},
	{ALLOW("{domain: a.com, ip: 192.0.2.1}"), "exactly one of"},
	{ALLOW("{domain: a.com}, {domain: a_b.com}"),
	 "egress.allow[1].domain: "},
	{ALLOW("{domain: com}"), "two labels"},
	{ALLOW("{domain: b\u00fccher.de}"), "xn--"},
	{ALLOW("{domain: \"a.com\\nb.com\"}"), "not a host name"},
	{ALLOW("{domain: \"a.com\\0\"}"), "NUL"},
	{ALLOW("{domain: 'https://a.com'}"), "not a URL"},
	{ALLOW("{domain: 'a.com:443'}"), "ports go in a field"},
	{ALLOW("{domain: '*.a.com'}"), "goes in wildcard_domain"},
	{ALLOW("{domain: 192.0.2.1}"), "is an address"},
	{ALLOW("{wildcard_domain: a.com}"), "not a wildcard"},
	{ALLOW("{wildcard_domain: '*.com'}"), "two labels"},
	{ALLOW("{wildcard_domain: '*.*.a.com'}"), "out of place"},
	{ALLOW("{ip: 192.0.2.0/24}"), "a range goes in cidr"},
	{ALLOW("{ip: 010.0.0.1}"), "not an IP address"},
	{ALLOW("{cidr: 192.0.2.0/33}"), "from 0 to 32"},
	{ALLOW("{cidr: '::ffff:0:0/95'}"), "96 or more"},
	{ALLOW("{domain: a.com, port: 22}"), "did you mean \"ports\""},
	{ALLOW("{domain: a.com, ports: [0]}"), "from 1 to 65535"},
	{ALLOW("{domain: a.com, ports: [65536]}"), "from 1 to 65535"},
	{ALLOW("{domain: a.com, methods: [get]}") OPENED, "upper case"},
	{ALLOW("") EXEMPT("{domain: a.com, methods: [GET]}"), "unknown key"},
};

static const struct mistake in_rules[] = {
	{ALLOW("") OPENED RULES("{rule_id: r}"), "\"destination\" is required"},
	{ALLOW("") OPENED RULES(
		 RULE("\"a\\eb\"", "exact_host: a.com", KEY, "GET", "")),
	 "control character"},
	{WITH_DESTINATION("host: a.com"), "did you mean \"exact_host\""},
	{WITH_DESTINATION("exact_host: '*.a.com'"), "one exact host"},
	{WITH_DESTINATION("exact_host: 192.0.2.1"), "is an address"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: v1"), "plain path"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: /a//b"),
	 "plain path"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: /a/.."),
	 "plain path"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: /a%2fb"),
	 "plain path"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: '/a?b'"),
	 "plain path"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: '/a#b'"),
	 "plain path"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: '/a\\b'"),
	 "plain path"},
	{WITH_OPTIONS("path_prefix: /v1"),
	 "under a credential rule's destination"},
	{WITH_OPTIONS("format: x"),
	 "in an entry of credential_header_bindings"},
	{WITH_BINDINGS(BINDING("a", "k", "format: 'Bearer\u00a0{secret}'")),
	 "no-break"},
	{WITH_METHODS(""), "the list is empty"},
	{WITH_METHODS("GET, TRACE"), "TRACE never gets a credential"},
	{WITH_METHODS("CONNECT"), "CONNECT never gets a credential"},
	{WITH_BINDINGS(""), "the list is empty"},
	{WITH_BINDINGS(KEY BINDING("X-Key", "k", "")), "bound twice"},
	{WITH_BINDINGS(BINDING("'a: b'", "k", "")), "name alone"},
	{WITH_BINDINGS(BINDING("Host", "k", "")), "cannot carry"},
	{WITH_BINDINGS(BINDING("X-Space-Id", "k", "")), "cannot carry"},
	{WITH_BINDINGS(BINDING("transfer-encoding", "k", "")), "cannot carry"},
	{WITH_BINDINGS(BINDING("a", "'${KEY}'", "")), "name or UUID"},
	{WITH_BINDINGS(BINDING("a", "k", "format: Bearer")), "once"},
	{WITH_BINDINGS(BINDING("a", "k", "format: '{secret}{secret}'")),
	 "once"},
	{WITH_BINDINGS(BINDING("a", "k", "format: {secret}")), "quote it"},
	{WITH_BINDINGS(BINDING("a", "k", "format: \"{secret}\\r\\nx: y\"")),
	 "line end"},
	{WITH_BINDINGS(BINDING("a", "k", "basic_user: 'a:b'")), "no colon"},
	{WITH_BINDINGS(BINDING("a", "k", "basic_user: a, format: '{secret}'")),
	 "not both"},
	{WITH_OPTIONS("placeholder_env: [A=b]"), "name alone"},
	{WITH_OPTIONS("placeholder_env: [1A]"), "name alone"},
	{WITH_OPTIONS("foreign_credentials: yes"), "deny, allow"},
};

/* Each of these would let through what its author meant to stop. */
static const struct mistake unenforceable[] = {
	{ALLOW("{domain: a.com, methods: [GET]}"), "add tls_interception: on"},
	{DENY("{domain: a.com, path_prefix: /a}"), "add tls_interception: on"},
	{ALLOW("") RULES(RULE("r", "exact_host: a.com", KEY, "GET", "")),
	 "add tls_interception: on"},
	{WITH_OPTIONS("") EXEMPT("{domain: a.com}"),
	 "tls_interception_exemptions[0]"},
	{DENY("{wildcard_domain: '*.a.com', methods: [PUT]}")
		 OPENED EXEMPT("{domain: b.a.com, port: 1}"),
	 "unopened"},
	{DENY("{domain: c.b.a.com, methods: [PUT]}")
		 OPENED EXEMPT("{wildcard_domain: '*.a.com'}"),
	 "unopened"},
	{DENY("{wildcard_domain: '*.a.com', methods: [PUT]}")
		 OPENED EXEMPT("{wildcard_domain: '*.b.a.com'}"),
	 "unopened"},
	{ALLOW("{cidr: 192.0.2.0/24, methods: [GET]}")
		 OPENED EXEMPT("{ip: 192.0.2.9}"),
	 "unopened"},
	{EGRESS("allow", "allow: [{domain: a.com, methods: [GET]}]") OPENED,
	 "would limit nothing"},
	{DENY("{ip: 192.0.2.1, methods: [PUT]}") OPENED, "by name"},
	{DENY("{domain: a.com, path_prefix: /admin\u00a0}") OPENED, "no-break"},
	{DENY("{domain: a.com, path_prefix: /admin/*}") OPENED, "patterns"},
	{DENY("{domain: a.com, path_prefix: '/u/{id}'}") OPENED, "patterns"},
	{DENY("{domain: a.com, methods: [DELTE]}") OPENED,
	 "did you mean \"DELETE\""},
	{DENY("{domain: a.com, methods: ['*']}") OPENED, "not a method"},
	{DENY("{domain: a.com, methods: [ALL]}") OPENED, "not a method"},
	{DENY("{domain: a.com, methods: ['PUT,POST']}") OPENED, "not a method"},
	{ALLOW("{domain: a.com, methods: [CONNECT]}") OPENED, "always refused"},
	{ALLOW("{domain: a.com, methods: []}") OPENED, "the list is empty"},
	{ALLOW("{domain: a.com, ports: []}"), "the list is empty"},
	{ALLOW("{domain: a.com, methods: }") OPENED, "has no value"},
	{ALLOW("{domain: a.com, ports: }"), "has no value"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: "), "has no value"},
	{WITH_DESTINATION("exact_host: a.com, path_prefix: ''"), "bytes long"},
};

TEST(mistakes_get_a_place_and_a_remedy)
{
	expect_refusals(in_egress, ARRAY_LEN(in_egress));
	expect_refusals(in_rules, ARRAY_LEN(in_rules));
}

TEST(no_policy_fails_open)
{
	expect_refusals(unenforceable, ARRAY_LEN(unenforceable));
}

TEST(a_pasted_secret_is_not_repeated)
{
	static const char *const cases[] = {
		WITH_BINDINGS(BINDING("a", "'Bearer canary'", "")),
		WITH_BINDINGS(BINDING("a", "k", "format: Bearer canary")),
		WITH_BINDINGS(BINDING("a", "k", "basic_user: 'me:canary'")),
		WITH_BINDINGS(BINDING("'a: canary'", "k", "")),
		WITH_OPTIONS("placeholder_env: [KEY=canary]"),
		ALLOW("{domain: 'https://me:canary@a.com'}"),
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct err e = refusal(slice_str(cases[i]));

		assert_null(strstr(e.text, "canary"));
	}
}

/* Rule i has host i % hosts, and a header, secret and variable of its own. */
static void put_rules(struct buf *text, size_t count, size_t hosts,
		      size_t secrets)
{
	buf_clear(text);
	buf_str(text, ALLOW("") OPENED "network_credential_rules: [");
	for (size_t i = 0; i < count; i++)
		buf_printf(text,
			   RULE("r", "exact_host: h%zu.com",
				BINDING("h%zu", "s%zu", ""), "GET",
				"placeholder_env: [V%zu]"),
			   i % hosts, i, i % secrets, i);
	buf_str(text, "]");
}

TEST(limits_hold_at_their_edge)
{
	static const struct {
		size_t most, hosts, secrets;
		const char *message;
	} cases[] = {
		{POLICY_BINDINGS_MAX, 1, 1, "different headers"},
		{POLICY_SECRETS_MAX, 1000, 1000, "different secrets"},
		{256, 1000, 1, "placeholder variables"},
	};
	AUTO(buf_fini) struct buf text = buf_new(MIB);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = NULL;
		struct err e;

		put_rules(&text, cases[i].most, cases[i].hosts,
			  cases[i].secrets);
		assert_int_equal(policy_parse(buf_slice(&text), &p, &e), 0);
		assert_non_null(policy_binding(p, cases[i].most - 1));
		assert_null(policy_binding(p, cases[i].most));
		put_rules(&text, cases[i].most + 1, cases[i].hosts,
			  cases[i].secrets);
		e = refusal(buf_slice(&text));
		assert_int_equal(e.code, ERR_LIMIT);
		assert_contains(e.text, cases[i].message);
	}
}

TEST(the_normal_form_must_fit_too)
{
	AUTO(buf_fini) struct buf text = buf_new(MIB);

	buf_str(&text, "egress: {default_action: deny, allow: [");
	for (size_t i = 0; i < 40000; i++)
		buf_printf(&text, "{domain: h%zu.com},", i);
	buf_str(&text, "]}");

	struct err e = refusal(buf_slice(&text));
	assert_contains(e.text, "once normalised");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(defaults_are_left_out),
		cmocka_unit_test(values_are_normalised_and_read_back),
		cmocka_unit_test(mistakes_get_a_place_and_a_remedy),
		cmocka_unit_test(no_policy_fails_open),
		cmocka_unit_test(a_pasted_secret_is_not_repeated),
		cmocka_unit_test(limits_hold_at_their_edge),
		cmocka_unit_test(the_normal_form_must_fit_too),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
