#include "base/json_scan.h"

#include "unit/unit.h"

TEST(only_json_is_a_value)
{
	static const char *const good[] = {"0",
					   "-0.5e+10",
					   "true",
					   "null",
					   "\"\"",
					   "[]",
					   "{ }",
					   "[1, [\"]\"], {\"a\" : {}}]",
					   "\"\\ud83d\\ude00\\u0000\\/\""};
	static const char *const bad[] = {"",
					  "01",
					  "-",
					  "1.",
					  "1e",
					  "tru",
					  "nulll",
					  "\"a",
					  "\"\n\"",
					  "\"\\x\"",
					  "\"\\u12\"",
					  "\"\\ud83d\"",
					  "\"\\ude00\\ud83d\"",
					  "[1,]",
					  "[,1]",
					  "[1 2]",
					  "[1}",
					  "{1:2}",
					  "{\"a\"}",
					  "{\"a\":}",
					  "{\"a\":1,}",
					  "{} {}",
					  "'a'"};

	for (size_t i = 0; i < ARRAY_LEN(good); i++)
		assert_slice(jscan_value(slice_str(good[i])), good[i]);
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_slice(jscan_value(slice_str(bad[i])), "");
	assert_slice(jscan_value(S(" \r\n[1]\t")), "[1]");
}

TEST(depth_is_bounded)
{
	char text[2 * JSCAN_DEPTH_MAX + 2];

	memset(text, '[', sizeof(text) / 2);
	memset(text + sizeof(text) / 2, ']', sizeof(text) / 2);
	assert_int_equal(jscan_value(slice_of(text, sizeof(text))).len, 0);
	assert_int_equal(jscan_value(slice_of(text + 1, sizeof(text) - 2)).len,
			 sizeof(text) - 2);
}

TEST(a_member_is_found_at_the_top_and_only_once)
{
	struct slice object =
		S("{\"in\":{\"a\":1}, \"\\u0061\" : [2] ,\"n\":null,"
		  "\"twice\":1,\"twice\":1}");

	assert_slice(jscan_get(object, "a"), "[2]");
	assert_slice(jscan_get(object, "n"), "");
	assert_slice(jscan_get(object, "twice"), "");
	assert_slice(jscan_get(object, "i"), "");
	assert_slice(jscan_get(S("[\"a\",1]"), "a"), "");
}

TEST(a_string_is_unescaped)
{
	AUTO(buf_fini) struct buf out = buf_new(16);

	assert_true(jscan_string(
		&out, S("\"\\\"\\\\\\n\\u00e9\\u20AC\\ud83d\\ude00\"")));
	assert_slice(buf_slice(&out), "\"\\\né€😀");
	assert_false(jscan_string(&out, S("1")));
	assert_false(jscan_string(&out, S("\"too long\"")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_json_is_a_value),
		cmocka_unit_test(depth_is_bounded),
		cmocka_unit_test(a_member_is_found_at_the_top_and_only_once),
		cmocka_unit_test(a_string_is_unescaped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
