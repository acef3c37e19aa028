/* Rules with parameters, certificates and SMTP: reading, deciding, ceilings. */
#include "policy/mailbox.h"
#include "policy/within.h"
#include "unit/policy/fixture.h"

#define WITH(rules) OPENED ALLOW("{domain: a.com}") RULES(rules)
#define AT(where, fields) "{rule_id: r, destination: {" where "}, " fields "}"
#define HTTP(fields)                                                           \
	AT("exact_host: a.com", "supported_http_methods: [GET], " fields)
#define QUERY(name, secret)                                                    \
	"credential_query_bindings: [{parameter_name: " name                   \
	", credential_reference_id: " secret "}]"
#define CERTIFICATE(secret)                                                    \
	"client_certificate: {credential_reference_id: " secret "}"
#define LOGIN(terms) "smtp: {credential_reference_id: m, " terms "}"
#define SMTP(terms) AT("exact_host: a.com", LOGIN(terms))
#define TO(patterns) "user: u, senders: [a@a.com], recipients: [" patterns "]"

TEST(mistakes_are_named)
{
	static const struct {
		const char *text, *error;
	} cases[] = {
		{WITH(HTTP("placeholder_env: [A]")), "client_certificate"},
		{WITH(HTTP(QUERY("'a=b'", "k"))), "name alone"},
		{WITH(HTTP("client_certificate: ")), "has no value"},
		{WITH(HTTP(LOGIN(TO("'*'")))), "smtp is not HTTP"},
		{WITH(HTTP(CERTIFICATE("c") ", " LOGIN(TO("'*'")))),
		 "a rule of its own"},
		{WITH(AT("wildcard_host: '*.a.com'", CERTIFICATE("c"))),
		 "aws_sigv4 alone"},
		{WITH(SMTP(TO("'*'")) ", " SMTP(TO("'*'"))), "the whole port"},
		{WITH(SMTP(TO(""))), "empty"},
		{WITH(SMTP(TO("a.com"))), "one @"},
		{WITH(SMTP(TO("'a*@a.com'"))), "special character"},
		{WITH(SMTP(TO("'*@*a.com'"))), "a domain name"},
		{WITH(SMTP("tls: none, " TO("'*'"))), "starttls"},
		{WITH(SMTP("user: u, senders: ['*']")), "recipients"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = NULL;
		struct err e = {0};

		assert_int_equal(policy_parse(slice_str(cases[i].text), &p, &e),
				 -1);
		assert_contains(e.text, cases[i].error);
	}
}

TEST(a_login_takes_its_port_and_no_other)
{
	AUTO(policy_freep) struct policy *p = load(WITH(SMTP(TO("'*'"))));
	AUTO(policy_freep)
	struct policy *narrow = load(OPENED ALLOW(
		"{domain: a.com, methods: [GET]}") RULES(SMTP(TO("'*'"))));
	struct endpoint to = {{.text = "a.com"}, 587};
	struct admission a;

	policy_admit(p, (struct destination){&to}, &a);
	assert_true(a.login == policy_binding(p, 0) && !a.raw);
	assert_false(decide(p, "a.com:587", "GET", "/").verdict.allow);
	assert_false(decide(p, "a.com", "GET", "/").credentialed);
	policy_admit(narrow, (struct destination){&to}, &a);
	assert_null(a.login);
	to.port = 465;
	policy_admit(p, (struct destination){&to}, &a);
	assert_null(a.login);
}

TEST(patterns_cover_whole_names)
{
	static const struct {
		const char *pattern, *inner;
		bool covers;
	} cases[] = {
		{"a@a.com", "A@A.com", true},
		{"a@a.com", "ba@a.com", false},
		{"a@a.com", "*@a.com", false},
		{"*@a.com", "b@a.com", true},
		{"*@a.com", "b@ba.com", false},
		{"*@a.com", "b@b.a.com", false},
		{"*@a.com", "*@*.a.com", false},
		{"*@*.a.com", "b@c.b.a.com", true},
		{"*@*.a.com", "b@a.com", false},
		{"*@*.a.com", "b@ba.com", false},
		{"*@*.a.com", "*@*.b.a.com", true},
		{"*@a.com", "*", false},
		{"*", "*@a.com", true},
		{"*", "*", true},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_int_equal(mailbox_covers(slice_str(cases[i].pattern),
						slice_str(cases[i].inner)),
				 cases[i].covers);
}

TEST(a_ceiling_holds_for_every_kind)
{
	static const struct {
		const char *policy, *ceiling;
		bool within;
	} cases[] = {
		{WITH(HTTP(QUERY("key", "k"))), WITH(HTTP(QUERY("key", "k"))),
		 true},
		{WITH(HTTP(QUERY("q", "k"))), WITH(HTTP(QUERY("key", "k"))),
		 false},
		{WITH(HTTP(QUERY("key", "c"))), WITH(HTTP(CERTIFICATE("c"))),
		 false},
		{WITH(HTTP(CERTIFICATE("c"))), WITH(HTTP(CERTIFICATE("c"))),
		 true},
		{WITH(HTTP(CERTIFICATE("d"))), WITH(HTTP(CERTIFICATE("c"))),
		 false},
		{WITH(SMTP(TO("b@a.com"))), WITH(SMTP(TO("'*@a.com'"))), true},
		{WITH(SMTP(TO("'*@a.com'"))), WITH(SMTP(TO("b@a.com"))), false},
		{WITH(SMTP("user: u, senders: ['*'], recipients: ['*']")),
		 WITH(SMTP(TO("'*'"))), false},
		{WITH(SMTP("user: v, senders: [a@a.com], recipients: ['*']")),
		 WITH(SMTP(TO("'*'"))), false},
		{WITH(SMTP("auth: xoauth2, " TO("'*'"))), WITH(SMTP(TO("'*'"))),
		 false},
		{WITH(""), WITH(SMTP(TO("'*'"))), false},
		{OPENED ALLOW("{domain: a.com, ports: [443]}"),
		 WITH(SMTP(TO("'*'"))), true},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		AUTO(policy_freep)
		struct policy *ceiling = load(cases[i].ceiling);
		struct err e;

		if ((policy_within(p, ceiling, &e) == 0) != cases[i].within)
			fail_msg("case %zu", i);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_login_takes_its_port_and_no_other),
		cmocka_unit_test(patterns_cover_whole_names),
		cmocka_unit_test(a_ceiling_holds_for_every_kind),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
