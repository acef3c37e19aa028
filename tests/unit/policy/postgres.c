#include "policy/kind_postgres.h"
#include "policy/within.h"
#include "unit/unit.h"

#define APP "user: app, database: app"

static int parse(const char *terms, struct policy **out, struct err *e)
{
	AUTO(freep)
	char *text = xasprintf(
		"egress: {default_action: deny, allow: [{domain: db.example, ports: [5432]}]}\n"
		"tls_interception: on\n"
		"network_credential_rules:\n"
		"- {rule_id: r, destination: {exact_host: db.example},\n"
		"   postgres: {credential_reference_id: db, %s}}\n",
		terms);

	return policy_parse(slice_str(text), out, e);
}

TEST(bad_terms_are_refused)
{
	static const char *const rows[][2] = {
		{"user: app", "database"},
		{"database: app", "user"},
		{"user: \"a\\nb\", database: app", "control character"},
		{"user: app, database: a234567890123456789012345678901234567890123456789012345678901234",
		 "63 bytes"},
		{APP ", tls: prefer", "unverified"},
		{APP ", url_env: A=B", "name alone"},
		{APP ", password: hunter2", "unknown key"},
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		struct policy *p = NULL;
		struct err e;

		assert_int_equal(parse(rows[i][0], &p, &e), -1);
		assert_contains(e.text, rows[i][1]);
	}
}

TEST(a_ceiling_fixes_the_user_the_database_and_the_least_tls)
{
	static const struct {
		const char *terms;
		int result;
	} rows[] = {
		{APP, 0},
		{APP ", tls: unverified, url_env: URL", 0},
		{APP ", tls: none", -1},
		{"user: admin, database: app", -1},
		{"user: app, database: other", -1},
	};
	AUTO(policy_freep) struct policy *ceiling = NULL;
	struct err e;

	assert_int_equal(parse(APP ", tls: unverified", &ceiling, &e), 0);
	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(policy_freep) struct policy *p = NULL;

		assert_int_equal(parse(rows[i].terms, &p, &e), 0);
		assert_int_equal(policy_within(p, ceiling, &e), rows[i].result);
	}
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(bad_terms_are_refused),
		cmocka_unit_test(
			a_ceiling_fixes_the_user_the_database_and_the_least_tls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
