#include "server/tasks/webhook.h"
#include "unit/unit.h"

TEST(a_url_is_split)
{
	static const struct {
		const char *text, *to, *authority, *path, *query;
		bool tls;
	} cases[] = {
		{"HTTPS://A.example", "a.example:443", "A.example", "/", "",
		 true},
		{"http://a.example?x=/@", "a.example:80", "a.example", "/",
		 "?x=/@"},
		{"http://backend:3000/a/b?", "backend:3000", "backend:3000",
		 "/a/b", "?"},
		{"http://[::1]:8/@", "[::1]:8", "[::1]:8", "/@", ""},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		char text[ENDPOINT_TEXT_SIZE];
		struct url url;
		struct err e;

		assert_return_code(
			webhook_url_parse(slice_str(cases[i].text), &url, &e),
			0);
		assert_int_equal(url.tls, cases[i].tls);
		assert_string_equal(endpoint_format(&url.to, text),
				    cases[i].to);
		assert_slice(url.authority, cases[i].authority);
		assert_slice(url.path, cases[i].path);
		assert_slice(url.query, cases[i].query);
	}
}

TEST(a_bad_one_is_refused_without_quoting_a_token)
{
	static const char *const cases[] = {
		"",
		"a.example/token",
		"file:///token",
		"http://",
		"http:///token",
		"http://user:token@a.example",
		"http://a.example\\@b.example/token",
		"http://a.example:0/token",
		"http://a.example:/token",
		"http://a.example/token#x",
		"http://a.example/token\r\nX: y",
		"http://a.example/ token",
		"http://2130706433/token",
		"http://0x7f000001/token",
		"http://127.1/token",
		"http://airlock.internal/token",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct err e;

		if (webhook_url_check(cases[i], &e) == 0)
			fail_msg("%s was accepted", cases[i]);
		assert_null(strstr(e.text, "token"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_url_is_split),
		cmocka_unit_test(a_bad_one_is_refused_without_quoting_a_token),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
