/* Rules with aws_sigv4: hosts' names, mistakes and ceilings. */
#include "policy/aws_host.h"
#include "policy/within.h"
#include "unit/policy/fixture.h"

#define AT(allowed, where, terms)                                              \
	OPENED ALLOW(allowed)                                                  \
		RULES("{rule_id: r, destination: {" where                      \
		      "}, supported_http_methods: [GET], "                     \
		      "aws_sigv4: {credential_reference_id: k, " terms "}}")
#define ANYWHERE(terms)                                                        \
	AT("{wildcard_domain: '*.amazonaws.com'}",                             \
	   "wildcard_host: '*.amazonaws.com'", terms)
#define ONLY(stem, terms)                                                      \
	AT("{domain: " stem ".amazonaws.com}",                                 \
	   "exact_host: " stem ".amazonaws.com", terms)
#define FOR(services, regions)                                                 \
	"services: [" services "], regions: [" regions "]"
#define ALL FOR("'*'", "'*'")
#define MINTING(call) ALL ", allow_minting: ['" call "']"

TEST(a_name_gives_the_service_and_region)
{
	static const struct {
		const char *name, *service, *region;
		bool is_endpoint;
	} cases[] = {
		{"sts.amazonaws.com", "sts", "", true},
		{"sts-fips.us-gov-west-1.amazonaws.com", "sts", "us-gov-west-1",
		 true},
		{"sqs.cn-north-1.amazonaws.com.cn", "sqs", "cn-north-1", true},
		{"ec2.eu-west-1.api.aws", "ec2", "eu-west-1", true},
		{"a.b.s3.dualstack.eu-west-1.amazonaws.com", "s3", "eu-west-1",
		 true},
		{"b.s3-eu-west-1.amazonaws.com", "s3", "eu-west-1", true},
		{"us-west-2.s3.amazonaws.com", "s3", "", true},
		{"123.ddb.us-east-1.amazonaws.com", "dynamodb", "us-east-1",
		 true},
		{"api.ecr.us-east-1.amazonaws.com", "ecr", "us-east-1", true},
		{"stream-logs.us-east-1.amazonaws.com", "logs", "us-east-1",
		 true},
		{"env.airflow.us-east-1.amazonaws.com", "airflow", "us-east-1",
		 true},
		{"a.execute-api.us-east-1.amazonaws.com", "execute-api",
		 "us-east-1"},
		{"a.env.airflow.us-east-1.amazonaws.com", "", "us-east-1"},
		{"a.nots3.us-east-1.amazonaws.com", "", "us-east-1"},
		{"s3.elb.us-east-1.amazonaws.com", "", "us-east-1"},
		{"s3.us-east-1.elb.amazonaws.com", "", "us-east-1"},
		{"a.lambda-url.us-east-1.on.aws", "", "us-east-1"},
		{"s3.amazonaws.com.example.com", "", ""},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct aws_host host = aws_host_read(slice_str(cases[i].name));

		if (!slice_eq(host.service, slice_str(cases[i].service)) ||
		    !slice_eq(host.region, slice_str(cases[i].region)) ||
		    host.is_endpoint != cases[i].is_endpoint)
			fail_msg("%s", cases[i].name);
	}
}

TEST(mistakes_are_named)
{
	static const struct {
		const char *text, *error;
	} cases[] = {
		{ANYWHERE("services: [s3]"), "regions"},
		{ANYWHERE(FOR("", "'*'")), "empty"},
		{ANYWHERE(FOR("'s3*'", "'*'")), "a signing name"},
		{ANYWHERE(FOR("s3", "'us-*'")), "a region"},
		{ANYWHERE(MINTING("sts:*")), "one call"},
		{ANYWHERE(MINTING("AssumeRole")), "one call"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = NULL;
		struct err e = {0};

		assert_int_equal(policy_parse(slice_str(cases[i].text), &p, &e),
				 -1);
		assert_contains(e.text, cases[i].error);
	}
}

TEST(a_ceiling_holds)
{
	static const struct {
		const char *policy, *ceiling;
		bool within;
	} cases[] = {
		{ANYWHERE(FOR("s3", "eu-west-1")), ANYWHERE(ALL), true},
		{ANYWHERE(ALL), ANYWHERE(FOR("s3", "'*'")), false},
		{ANYWHERE(ALL), ANYWHERE(FOR("'*'", "eu-west-1")), false},
		{ANYWHERE(ALL), ANYWHERE(MINTING("sts:AssumeRole")), true},
		{ANYWHERE(MINTING("sts:AssumeRole")), ANYWHERE(ALL), false},
		{ONLY("s3", ALL), ANYWHERE(ALL), true},
		{ANYWHERE(ALL), ONLY("s3", ALL), false},
		{AT("{domain: s3.amazonaws.com}, {domain: sts.amazonaws.com}",
		    "exact_host: s3.amazonaws.com", ALL),
		 ANYWHERE(ALL), false},
		{AT("{wildcard_domain: '*.amazonaws.com'}",
		    "exact_host: s3.amazonaws.com", ALL),
		 ANYWHERE(ALL), false},
		{ONLY("a.us-east-1.elb", FOR("s3", "'*'")),
		 ANYWHERE(FOR("s3", "'*'")), false},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		AUTO(policy_freep)
		struct policy *ceiling = load(cases[i].ceiling);
		struct err e = {0};

		if ((policy_within(p, ceiling, &e) == 0) != cases[i].within)
			fail_msg("case %zu: %s", i, e.text);
	}
}

#define KEYED(key, terms)                                                      \
	"{rule_id: " key ", destination: {wildcard_host: '*.amazonaws.com'}, " \
	"supported_http_methods: [GET], "                                      \
	"aws_sigv4: {credential_reference_id: " key ", " terms "}}"
#define KEYS(rules)                                                            \
	OPENED ALLOW("{wildcard_domain: '*.amazonaws.com'}") RULES(rules)
#define READER(terms) KEYED("reader", terms) ", "
#define ADMIN(terms) KEYED("admin", terms)

/* The first rule that fits a scope signs for it. */
TEST(a_later_key_cannot_take_an_earlier_ones_scope)
{
	static const struct {
		const char *policy;
		bool within;
	} cases[] = {
		{KEYS(READER(FOR("s3, sqs", "'*'")) ADMIN(ALL)), true},
		{KEYS(ADMIN(ALL)), false},
		{KEYS(ADMIN(FOR("s3", "a"))), false},
		{KEYS(READER(FOR("sqs", "'*'")) ADMIN(ALL)), false},
		{KEYS(READER(FOR("s3, sqs", "a")) ADMIN(ALL)), false},
		{KEYS(READER(FOR("s3, sqs", "a")) ADMIN(FOR("'*'", "a, b"))),
		 false},
		{KEYS(READER(FOR("s3", "a")) ADMIN(FOR("s3, sns", "a"))), true},
		{KEYS(ADMIN(FOR("sns", "'*'"))), true},
	};
	AUTO(policy_freep) struct policy *ceiling = load(cases[0].policy);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(policy_freep) struct policy *p = load(cases[i].policy);
		struct err e = {0};

		if ((policy_within(p, ceiling, &e) == 0) != cases[i].within)
			fail_msg("case %zu: %s", i, e.text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_name_gives_the_service_and_region),
		cmocka_unit_test(mistakes_are_named),
		cmocka_unit_test(a_ceiling_holds),
		cmocka_unit_test(a_later_key_cannot_take_an_earlier_ones_scope),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
