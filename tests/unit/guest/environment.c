#include "guest/environment.h"
#include "guest/trust.h"
#include "unit/unit.h"

static const char *only_value(char **env, const char *name)
{
	const char *found = NULL;
	size_t len = strlen(name);

	for (; *env != NULL; env++) {
		if (strncmp(*env, name, len) == 0 && (*env)[len] == '=') {
			assert_null(found);
			found = *env + len + 1;
		}
	}
	return found != NULL ? found : "unset";
}

TEST(each_name_comes_once_with_its_last_value)
{
	static const struct {
		bool trusting;
		const char *bound[4], *own[2], *name, *value;
	} cases[] = {
		{false, {0}, {0}, "HOME", "/home/user"},
		{false, {0}, {0}, "TERM", "unset"},
		{false, {"HOME="}, {0}, "HOME", ""},
		{false, {"A=1", "AB=2", "A=3=4"}, {0}, "A", "3=4"},
		{false, {"AB=1", "A=2", "A0=3"}, {0}, "AB", "1"},
		{false, {"A=1"}, {"A=2"}, "A", "2"},
		{false, {"A=1"}, {"A"}, "A", "1"},
		{false, {0}, {0}, "SSL_CERT_FILE", "unset"},
		{false, {"PYTHONPATH=/a"}, {0}, "PYTHONPATH", "/a"},
		{true, {0}, {0}, "SSL_CERT_FILE", TRUST_BUNDLE},
		{true, {"SSL_CERT_FILE=/a"}, {0}, "SSL_CERT_FILE", "/a"},
		/* An empty item would put the working folder on the path. */
		{true, {"PYTHONPATH="}, {0}, "PYTHONPATH", TRUST_PYTHON},
		{true,
		 {0},
		 {"PYTHONPATH=/a"},
		 "PYTHONPATH",
		 TRUST_PYTHON ":/a"},
		{true,
		 {"JAVA_TOOL_OPTIONS=-Xmx1g"},
		 {0},
		 "JAVA_TOOL_OPTIONS",
		 "-Djavax.net.ssl.trustStore=" TRUST_KEYSTORE " -Xmx1g"},
	};
	static const struct account account = {"user", "/home/user"};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(arena_fini) struct arena arena = {0};
		struct environment shared = {(char *const *)cases[i].bound,
					     cases[i].trusting};
		struct guest_command command = {
			.env = (char *const *)cases[i].own};
		char **env =
			environment_for(&shared, &command, &account, &arena);

		assert_string_equal(only_value(env, cases[i].name),
				    cases[i].value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_name_comes_once_with_its_last_value),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
