#include <stdio.h>

#include "builder/registry/challenge.h"
#include "builder/registry/remote.h"
#include "unit/unit.h"

#define HEX "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

TEST(references_have_dockers_defaults)
{
	static const char *const cases[][2] = {
		{"debian", "registry-1.docker.io library/debian latest"},
		{"debian:12", "registry-1.docker.io library/debian 12"},
		{"docker.io/debian",
		 "registry-1.docker.io library/debian latest"},
		{"index.docker.io/a/b", "registry-1.docker.io a/b latest"},
		{"team/a__b--c.d:V_1",
		 "registry-1.docker.io team/a__b--c.d V_1"},
		{"localhost:5000",
		 "registry-1.docker.io library/localhost 5000"},
		{"localhost/app", "localhost app latest"},
		{"hub:5000/a/b/c:1", "hub:5000 a/b/c 1"},
		{"[::1]:5000/app", "[::1]:5000 app latest"},
		{"example.com/app:1@sha256:" HEX,
		 "example.com app sha256:" HEX},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct remote r;
		struct err e;
		char text[1024];

		assert_int_equal(remote_parse(slice_str(cases[i][0]), &r, &e),
				 0);
		snprintf(text, sizeof(text), "%s %s %s", r.registry,
			 r.repository, remote_version(&r));
		assert_string_equal(text, cases[i][1]);
	}
}

TEST(bad_references_are_refused)
{
	static const char *const cases[] = {
		"",
		"Debian",
		"a:",
		"a:-b",
		"a@",
		"a@sha256:00",
		"a@md5:0123456789abcdef0123456789abcdef",
		"a//b",
		"a/",
		"example.com/../b",
		"example.com/a?b",
		"a\n",
		"example.com#/a",
		"https://example.com/a",
		"-a",
		"a:b:c",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct remote r;
		struct err e;

		if (remote_parse(slice_str(cases[i]), &r, &e) == 0)
			fail_msg("accepted \"%s\"", cases[i]);
	}
}

TEST(challenges)
{
	static const struct {
		const char *field;
		struct challenge expected;
	} cases[] = {
		{"Negotiate abc==", {CHALLENGE_NONE}},
		{"basic realm=\"Bearer\"", {CHALLENGE_BASIC}},
		{"Bearer realm=\"r\",service=\"s\",scope=\"a:b:pull,push\"",
		 {CHALLENGE_BEARER, "r", "s"}},
		{"BEARER Service = s , realm=\"a\\\"b\", Basic realm=\"x\"",
		 {CHALLENGE_BEARER, "a\"b", "s"}},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct challenge c = {0};

		challenge_read(slice_str(cases[i].field), &c);
		assert_int_equal(c.scheme, cases[i].expected.scheme);
		assert_string_equal(c.realm, cases[i].expected.realm);
		assert_string_equal(c.service, cases[i].expected.service);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(references_have_dockers_defaults),
		cmocka_unit_test(bad_references_are_refused),
		cmocka_unit_test(challenges),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
