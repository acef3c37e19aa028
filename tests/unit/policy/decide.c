/* Verdicts on connections and requests, and which credentials they get. */
#include "unit/policy/fixture.h"

static const char closed[] =
	"egress:\n"
	"  default_action: deny\n"
	"  allow:\n"
	"  - {domain: api.a.com}\n"
	"  - {wildcard_domain: '*.b.com', ports: [22, 443]}\n"
	"  - {cidr: 192.0.2.0/24}\n"
	"  - {domain: read.a.com, methods: [GET], path_prefix: /v1}\n"
	"  - {domain: pinned.a.com}\n"
	"  - {ip: '2001:db8::1', ports: [5432]}\n"
	"  deny:\n"
	"  - {domain: bad.b.com}\n"
	"  - {ip: 192.0.2.66}\n"
	"  - {domain: api.a.com, methods: [DELETE], path_prefix: /repos}\n"
	"  - {cidr: 192.0.2.0/24, ports: [25]}\n"
	"tls_interception: on\n"
	"tls_interception_exemptions:\n"
	"- {domain: pinned.a.com}\n"
	"- {ip: 192.0.2.7}\n"
	"- {domain: half.b.com, port: 443}\n";

static const char credentialed[] =
	"egress:\n"
	"  default_action: allow\n"
	"  deny: [{domain: a.com, path_prefix: /v1/keys}, {domain: bad.com}]\n"
	"tls_interception: on\n"
	"network_credential_rules:\n"
	"- rule_id: wide\n"
	"  destination: {exact_host: a.com, path_prefix: /v1}\n"
	"  credential_header_bindings:\n"
	"  - {header_name: Auth, credential_reference_id: one}\n"
	"  supported_http_methods: [GET, PUT]\n"
	"- rule_id: deep\n"
	"  destination: {exact_host: a.com, path_prefix: /v1/deep/}\n"
	"  credential_header_bindings:\n"
	"  - {header_name: auth, credential_reference_id: two}\n"
	"  - {header_name: org, credential_reference_id: three}\n"
	"  supported_http_methods: [GET, POST]\n"
	"  foreign_credentials: allow\n"
	"- rule_id: other\n"
	"  destination: {exact_host: b.com, port: 8443}\n"
	"  credential_header_bindings:\n"
	"  - {header_name: auth, credential_reference_id: four}\n"
	"  supported_http_methods: [GET]\n"
	"  foreign_credentials: allow\n";

enum {
	DENIED = 0,
	ALLOWED = 1,
	OPEN = 2, /* intercepted */
	RAW = 4,
};

TEST(connections_are_admitted)
{
	static const struct {
		const char *policy, *to, *claimed;
		int outcome;
		const char *rule;
	} cases[] = {
		{closed, "api.a.com", NULL, ALLOWED | OPEN, "egress.allow[0]"},
		{closed, "api.a.com:22", NULL, ALLOWED | OPEN,
		 "egress.allow[0]"},
		{closed, "x.api.a.com", NULL, DENIED, "default_action"},
		{closed, "x.y.b.com", NULL, ALLOWED | OPEN, "egress.allow[1]"},
		{closed, "x.b.com:22", NULL, ALLOWED | OPEN | RAW,
		 "egress.allow[1]"},
		{closed, "x.b.com:80", NULL, DENIED, "default_action"},
		{closed, "b.com", NULL, DENIED, "default_action"},
		{closed, "xb.com", NULL, DENIED, "default_action"},
		{closed, "bad.b.com", NULL, DENIED, "egress.deny[0]"},
		{closed, "read.a.com", NULL, ALLOWED | OPEN, "egress.allow[3]"},
		{closed, "pinned.a.com", NULL, ALLOWED, "egress.allow[4]"},
		{closed, "192.0.2.1", NULL, ALLOWED | OPEN | RAW,
		 "egress.allow[2]"},
		{closed, "[::ffff:192.0.2.66]", NULL, DENIED, "egress.deny[1]"},
		{closed, "192.0.2.1:25", NULL, DENIED, "egress.deny[3]"},
		{closed, "192.0.2.7", NULL, ALLOWED | RAW, "egress.allow[2]"},
		{closed, "[2001:db8::1]:5432", NULL, ALLOWED | OPEN | RAW,
		 "egress.allow[5]"},
		/* A name that is only claimed can lose, never gain. */
		{closed, "198.51.100.1", "api.a.com", DENIED, "default_action"},
		{closed, "192.0.2.1", "bad.b.com", DENIED, "egress.deny[0]"},
		{closed, "192.0.2.1", "pinned.a.com", ALLOWED | OPEN | RAW,
		 "egress.allow[2]"},
		{closed, "192.0.2.7", "api.a.com", ALLOWED | OPEN,
		 "egress.allow[2]"},
		{credentialed, "c.com", NULL, ALLOWED | OPEN | RAW,
		 "default_action"},
		{credentialed, "a.com:22", NULL, ALLOWED | OPEN,
		 "default_action"},
		{credentialed, "b.com:8443", NULL, ALLOWED | OPEN,
		 "default_action"},
		{credentialed, "b.com:80", NULL, ALLOWED | OPEN,
		 "default_action"},
		{credentialed, "b.com:22", NULL, ALLOWED | OPEN | RAW,
		 "default_action"},
		{credentialed, "bad.com", NULL, DENIED, "egress.deny[1]"},
		{credentialed, "192.0.2.1", "bad.com", DENIED,
		 "egress.deny[1]"},
		{ALLOW("{domain: a.com}"), "a.com", NULL, ALLOWED,
		 "egress.allow[0]"},
		{ALLOW("{cidr: '::/0'}"), "192.0.2.1", NULL, DENIED,
		 "default_action"},
		{ALLOW("{cidr: 0.0.0.0/0}"), "a.com", NULL, DENIED,
		 "default_action"},
		{ALLOW("{domain: a.com, ports: [22], methods: [GET]}") OPENED,
		 "a.com:22", NULL, ALLOWED | OPEN, "egress.allow[0]"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		struct admission a = admit(p, cases[i].to, cases[i].claimed);
		int outcome = a.verdict.allow * ALLOWED | a.intercept * OPEN |
			      a.raw * RAW;

		if (outcome != cases[i].outcome)
			fail_msg("case %zu, %s: %d", i, cases[i].to, outcome);
		assert_string_equal(a.verdict.rule, cases[i].rule);
		assert_true(a.verdict.allow == (a.verdict.reason == NULL));
	}
}

TEST(requests_are_judged)
{
	static const struct {
		const char *to, *method, *target;
		const char *rule, *reason; /* no reason: allowed */
	} cases[] = {
		{"api.a.com", "GET", "/repos/x", "egress.allow[0]", NULL},
		{"api.a.com", "DELETE", "/gists", "egress.allow[0]", NULL},
		{"api.a.com", "DELETE", "/repos/x", "egress.deny[2]",
		 "method or path"},
		{"api.a.com", "delete", "/repos/x", "egress.deny[2]",
		 "method or path"},
		{"api.a.com:80", "DELETE", "/repos", "egress.deny[2]",
		 "method or path"},
		{"api.a.com", "CONNECT", "b.com:443", "built-in", "tunnel"},
		{"api.a.com", "connect", "/", "built-in", "tunnel"},
		{"read.a.com", "GET", "/v1?x=/../y", "egress.allow[3]", NULL},
		{"read.a.com", "get", "/v1", "egress.allow[3]", "method"},
		{"read.a.com", "HEAD", "/v1", "egress.allow[3]", "method"},
		{"read.a.com", "GET", "/v10", "egress.allow[3]", "path"},
		{"read.a.com", "GET", "*", "egress.allow[3]", "path"},
		{"bad.b.com", "GET", "/", "egress.deny[0]", "destination"},
		{"x.b.com:80", "GET", "/", "default_action", "port"},
		{"c.com", "GET", "/", "default_action", "host"},
	};
	AUTO(policy_freep) struct policy *p = load(closed);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct verdict v =
			decide(p, cases[i].to, cases[i].method, cases[i].target)
				.verdict;

		assert_string_equal(v.rule, cases[i].rule);
		assert_true(v.allow == (cases[i].reason == NULL));
		assert_true(v.by_default == !strcmp(v.rule, "default_action"));
		if (cases[i].reason != NULL)
			assert_contains(v.reason, cases[i].reason);
	}
}

TEST(overriding_headers_go_where_a_rule_narrows)
{
	AUTO(policy_freep) struct policy *p = load(closed);
	AUTO(policy_freep) struct policy *q = load(credentialed);

	assert_true(decide(p, "api.a.com", "POST", "/").narrowed);
	assert_true(decide(p, "read.a.com", "GET", "/v1").narrowed);
	assert_true(decide(q, "b.com:8443", "GET", "/").narrowed);
	assert_false(decide(p, "x.b.com", "POST", "/").narrowed);
}

TEST(credentials_go_only_where_a_rule_matches)
{
	static const struct {
		const char *to, *claimed, *method, *target;
		const char *headers;
		bool guarded;
		const char *near_rule, *near_reason;
	} cases[] = {
		{"a.com", NULL, "GET", "/v1", "auth=one ", true},
		{"a.com", NULL, "PUT", "/v1/a%20b?q=//..", "auth=one ", true},
		{"a.com", NULL, "GET", "/v1/deep/x", "auth=one org=three ",
		 true},
		{"a.com", NULL, "POST", "/v1/deep/x", "auth=two org=three ",
		 false},
		{"a.com", NULL, "POST", "/v1/deep", "", true, "wide", "method"},
		{"a.com", NULL, "TRACE", "/v1", "", true, "wide", "method"},
		{"a.com", NULL, "GET", "/V1", "", true, "wide", "path_prefix"},
		{"a.com", NULL, "GET", "/v1/%2e%2e/x", "", true, "wide",
		 "path_prefix"},
		{"a.com", NULL, "GET", "/v1//x", "", true, "wide",
		 "dot segment"},
		{"a.com", NULL, "GET", "/v1/keys", "", true}, /* denied */
		{"a.com:444", NULL, "GET", "/v1", "", true, "wide", "port"},
		{"a.com:80", NULL, "GET", "/v1", "", true, "wide",
		 "plain HTTP"},
		{"192.0.2.1", "a.com", "GET", "/v1", "", true, "wide",
		 "address"},
		{"b.com:8443", NULL, "GET", "/@scope%2fname", "auth=four ",
		 false},
		{"b.com:8443", NULL, "GET", "/a/../b", "", false, "other",
		 "dot segment"},
		{"b.com", NULL, "GET", "/", "", false, "other", "port"},
	};
	AUTO(policy_freep) struct policy *p = load(credentialed);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf headers = buf_new(KIB);
		struct decision d = decide_as(p, cases[i].to, cases[i].claimed,
					      cases[i].method, cases[i].target);

		for (size_t j = 0; j < d.nbindings; j++)
			buf_printf(&headers, "%s=%s ", d.bindings[j]->header,
				   d.bindings[j]->reference);
		assert_slice(buf_slice(&headers), cases[i].headers);
		assert_true(d.credentialed);
		assert_int_equal(d.guarded, cases[i].guarded);
		assert_slice(slice_str(d.near_rule),
			     cases[i].near_rule != NULL ? cases[i].near_rule
							: "");
		if (cases[i].near_rule != NULL)
			assert_contains(d.near_reason, cases[i].near_reason);
	}
	assert_false(decide(p, "x.a.com", "GET", "/v1").credentialed);
	assert_false(decide(p, "x.a.com", "GET", "/v1").guarded);
}

TEST(a_credential_rule_grants_no_access)
{
	AUTO(policy_freep)
	struct policy *p = load(ALLOW("") OPENED RULES(RULE(
		"r", "exact_host: a.com", BINDING("a", "k", ""), "GET", "")));
	struct decision d = decide(p, "a.com", "GET", "/");

	assert_false(d.verdict.allow);
	assert_int_equal(d.nbindings, 0);
}

TEST(case_and_trailing_dots_change_no_verdict)
{
	AUTO(policy_freep) struct policy *p = load(credentialed);
	AUTO(policy_freep)
	struct policy *q = load(DENY("{wildcard_domain: '*.BAD.com.'}"));

	assert_false(decide(p, "BAD.Com.", "GET", "/").verdict.allow);
	assert_false(admit(p, "192.0.2.1", "Bad.COM..").verdict.allow);
	assert_false(admit(q, "X.bad.COM.", NULL).verdict.allow);
	assert_int_equal(decide(p, "A.COM.", "GET", "/v1").nbindings, 1);
}

TEST(an_empty_policy_denies_everything)
{
	static const char *const places[] = {
		"a.com", "a.com:80", "192.0.2.1:53", "[2001:db8::1]:22"};
	struct policy *policies[] = {policy_new(), load(ALLOW(""))};

	for (size_t i = 0; i < ARRAY_LEN(policies); i++) {
		AUTO(policy_freep) struct policy *p = policies[i];

		assert_false(policy_allows_anything(p));
		for (size_t j = 0; j < ARRAY_LEN(places); j++) {
			struct endpoint to = endpoint_of(places[j]);

			assert_false(admit(p, places[j], NULL).verdict.allow);
			assert_false(
				decide(p, places[j], "GET", "/").verdict.allow);
			assert_false(policy_allows_name(p, &to.host));
		}
	}
}

TEST(certificates_are_only_for_names_that_are_opened_or_denied)
{
	static const struct {
		const char *policy, *name;
		bool allowed, covered;
	} cases[] = {
		{closed, "api.a.com", true, true},
		{closed, "pinned.a.com", true, false},
		{closed, "half.b.com", true, true},
		{closed, "bad.b.com", false, true},
		{closed, "c.com", false, true},
		{ALLOW("{domain: a.com, ports: [443]}"), "a.com", true, false},
		{DENY("{domain: a.com, ports: [443]}"), "a.com", true, false},
		{EGRESS("deny",
			"allow: [{domain: a.com, ports: [1]}], deny: [{domain: a.com, ports: [1, 2]}]"),
		 "a.com", false, true},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		struct endpoint to = endpoint_of(cases[i].name);

		assert_int_equal(policy_allows_name(p, &to.host),
				 cases[i].allowed);
		assert_int_equal(policy_covers(p, &to.host), cases[i].covered);
	}
}

TEST(a_resolved_address_meets_the_denies)
{
	AUTO(policy_freep) struct policy *p = load(closed);
	struct addr bad = endpoint_of("192.0.2.66").host.addr;
	struct addr good = endpoint_of("192.0.2.1").host.addr;

	assert_string_equal(policy_denies_addr(p, &bad, 443), "egress.deny[1]");
	assert_string_equal(policy_denies_addr(p, &good, 25), "egress.deny[3]");
	assert_null(policy_denies_addr(p, &good, 443));
}

TEST(public_roots_are_needed_where_tls_may_pass_unopened)
{
	static const struct {
		const char *policy;
		bool relays;
	} cases[] = {
		{ALLOW(""), false},
		{ALLOW("{domain: a.com}") OPENED, false},
		{ALLOW("{domain: a.com}"), true},
		{ALLOW("{domain: a.com}") OPENED EXEMPT("{domain: a.com}"),
		 true},
		{ALLOW("{domain: a.com, ports: [587]}") OPENED, true},
		{ALLOW("{ip: 192.0.2.1}") OPENED, true},
		{DENY("") OPENED, true},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);

		assert_int_equal(policy_relays_tls(p), cases[i].relays);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(connections_are_admitted),
		cmocka_unit_test(requests_are_judged),
		cmocka_unit_test(overriding_headers_go_where_a_rule_narrows),
		cmocka_unit_test(credentials_go_only_where_a_rule_matches),
		cmocka_unit_test(a_credential_rule_grants_no_access),
		cmocka_unit_test(case_and_trailing_dots_change_no_verdict),
		cmocka_unit_test(an_empty_policy_denies_everything),
		cmocka_unit_test(
			certificates_are_only_for_names_that_are_opened_or_denied),
		cmocka_unit_test(a_resolved_address_meets_the_denies),
		cmocka_unit_test(
			public_roots_are_needed_where_tls_may_pass_unopened),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
