/* Warnings about entries that do nothing. */
#include "unit/policy/fixture.h"

#define READ_ONLY "{domain: x.a.com, ports: [443], methods: [GET]}, "
#define TO(id, destination)                                                    \
	RULE(id, destination, BINDING("a", "k", ""), "GET", "")
#define TO_ALL_OF_AWS                                                          \
	RULES("{rule_id: r, destination: {wildcard_host: '*.amazonaws.com'}, " \
	      "supported_http_methods: [GET], aws_sigv4: "                     \
	      "{credential_reference_id: k, services: [s3], regions: ['*']}}")

static char *advice_on(const struct policy *p)
{
	AUTO(buf_fini) struct buf text = buf_new(MIB);

	policy_advise(p, &text);
	return slice_dup(buf_slice(&text));
}

TEST(an_idle_entry_is_named_with_its_cause)
{
	static const struct {
		const char *policy, *advice;
	} cases[] = {
		{ALLOW(READ_ONLY "{domain: x.a.com}") OPENED,
		 "line 1: egress.allow[0]: its methods and path_prefix limit nothing, as egress.allow[1] "},
		{ALLOW(READ_ONLY
		       "{wildcard_domain: '*.a.com', ports: [1, 443]}") OPENED,
		 "limit nothing"},
		{EGRESS("deny",
			"allow: [{domain: x.a.com}], deny: [{wildcard_domain: '*.a.com'}]"),
		 "egress.allow[0]: allows nothing, as egress.deny[0] wins"},
		{EGRESS("deny",
			"allow: [{ip: 192.0.2.1}], deny: [{cidr: 0.0.0.0/0}]"),
		 "allows nothing"},
		{ALLOW("{domain: a.com, ports: [80]}")
			 OPENED RULES(TO("r", "exact_host: a.com")),
		 "line 3: network_credential_rules[0]: never applies, as default_action refuses a.com:443"},
		{ALLOW("{domain: a.com}, {domain: s3.amazonaws.com, ports: [80]}")
			 OPENED TO_ALL_OF_AWS,
		 "never applies"},
		{DENY("") OPENED RULES(TO("r", "exact_host: a.com")
					       TO("r", "exact_host: b.com")),
		 "network_credential_rules[1]: has the rule_id of network_credential_rules[0]"},
		{DENY("") OPENED RULES(
			 TO("r", "exact_host: a.com, path_prefix: '/v1/*'")),
		 "network_credential_rules[0]: its path_prefix is taken literally"},
		{ALLOW("{domain: a.com, methods: [GET, PSOT, PURGE]}") OPENED,
		 "unknown method \"PSOT\"; did you mean \"POST\"?"},
		{ALLOW("{ip: '::1', ports: [81]}"),
		 "::1 is the sandbox's own loopback"},
		{ALLOW("{cidr: 127.0.0.0/8}, {cidr: 0.0.0.0/0}, {ip: 128.0.0.1}"),
		 "egress.allow[0]: allows nothing, as 127.0.0.0/8 is"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		AUTO(freep) char *advice = advice_on(p);

		assert_contains(advice, cases[i].advice);
		assert_string_equal(strchr(advice, '\n'), "\n");
	}
}

TEST(an_entry_that_does_something_draws_no_warning)
{
	static const char *const cases[] = {
		ALLOW(READ_ONLY "{domain: x.a.com, ports: [22]}") OPENED,
		ALLOW(READ_ONLY "{domain: x.a.com, path_prefix: /tmp}") OPENED,
		ALLOW("{domain: a.com, methods: [GET]}, {domain: a.com, ports: [1]}")
			OPENED,
		ALLOW("{wildcard_domain: '*.a.com', methods: [GET]}, {domain: x.a.com}")
			OPENED,
		EGRESS("deny",
		       "allow: [{cidr: 192.0.2.0/24}], deny: [{ip: 192.0.2.0}]"),
		ALLOW("{domain: a.com}")
			OPENED RULES(TO("r", "exact_host: a.com")),
		ALLOW("{domain: s3.amazonaws.com}") OPENED TO_ALL_OF_AWS,
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i]);
		AUTO(freep) char *advice = advice_on(p);

		assert_string_equal(advice, "");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_idle_entry_is_named_with_its_cause),
		cmocka_unit_test(an_entry_that_does_something_draws_no_warning),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
