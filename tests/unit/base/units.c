#include "base/units.h"
#include "unit/unit.h"

typedef int parser(struct slice s, uint64_t *out, struct err *e);

TEST(quantities_are_read_as_people_write_them)
{
	static const struct {
		parser *parse;
		const char *text;
		uint64_t worth;
	} cases[] = {
		{units_size, "0", 0},
		{units_size, "512", 512},
		{units_size, "512B", 512},
		{units_size, "512M", 512 * MIB},
		{units_size, "512mb", 512 * MIB},
		{units_size, "512MiB", 512 * MIB},
		{units_size, "512 MB", 512 * MIB},
		{units_size, "512Mi", 512 * MIB},
		{units_size, "1.5G", 1536 * MIB},
		{units_size, "0.001K", 2},
		{units_size, "8192T", UINT64_C(1) << 53},
		{units_duration, "30", 30000},
		{units_duration, "30s", 30000},
		{units_duration, "30 s", 30000},
		{units_duration, "250ms", 250},
		{units_duration, "1.5m", 90000},
		{units_duration, "2H", 7200000},
		{units_duration, "1d", 86400000},
		{units_duration, "0.001ms", 1}, /* never "no limit" */
		{units_milli, "2", 2000},
		{units_milli, "0.5", 500},
		{units_milli, "0.125", 125},
	};
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		uint64_t n = 0;

		if (cases[i].parse(slice_str(cases[i].text), &n, &e) < 0)
			fail_msg("%s", e.text);
		assert_int_equal(n, cases[i].worth);
	}
}

TEST(anything_else_is_quoted_with_an_example)
{
	static const struct {
		parser *parse;
		const char *text;
	} cases[] = {
		{units_size, ""},
		{units_size, "M"},
		{units_size, "-1M"},
		{units_size, "1,5G"},
		{units_size, "1,024"},
		{units_size, "1 024"},
		{units_size, "1.G"},
		{units_size, "1.2345G"},
		{units_size, "1e3"},
		{units_size, "0x10"},
		{units_size, "1P"},
		{units_size, "8193T"},
		{units_size, "18446744073709551617"},
		{units_duration, "1m30s"},
		{units_duration, "1:30"},
		{units_duration, "999999999999d"},
		{units_milli, "500m"},
		{units_milli, "50%"},
	};
	struct err e;
	uint64_t n;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		if (cases[i].parse(slice_str(cases[i].text), &n, &e) == 0)
			fail_msg("\"%s\" was accepted", cases[i].text);
		assert_int_equal(e.code, ERR_INVALID);
		assert_contains(e.text, cases[i].text);
		assert_contains(e.text, "such as");
	}
}

TEST(the_largest_exact_unit_is_written)
{
	char text[UNITS_TEXT_SIZE];

	assert_string_equal(units_format_size(0, text), "0");
	assert_string_equal(units_format_size(1025, text), "1025");
	assert_string_equal(units_format_size(1536 * MIB, text), "1536M");
	assert_string_equal(units_format_size(2048 * MIB, text), "2G");
	assert_string_equal(units_format_duration(1500, text), "1500ms");
	assert_string_equal(units_format_duration(90000, text), "90s");
	assert_string_equal(units_format_duration(7200000, text), "2h");
	assert_string_equal(units_format_duration(UINT64_MAX, text),
			    "18446744073709551615ms");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_are_read_as_people_write_them),
		cmocka_unit_test(anything_else_is_quoted_with_an_example),
		cmocka_unit_test(the_largest_exact_unit_is_written),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
