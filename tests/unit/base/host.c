/* Names, addresses, ports and ranges. */
#include "base/cidr.h"
#include "unit/unit.h"

#define LABEL_61 "abcdefghijklmnopqrstuvwxyz-abcdefghijklmnopqrstuvwxyz-0123456"
#define LABEL_63 LABEL_61 "78"
#define NAME_253 LABEL_63 "." LABEL_63 "." LABEL_63 "." LABEL_61

TEST(an_endpoint_has_one_spelling)
{
	static const char *const cases[][2] = {
		{"API.Example.COM..", "api.example.com:443"},
		{"a.com.:65535", "a.com:65535"},
		{"1.xn--p1ai:1", "1.xn--p1ai:1"},
		{"1.2.3.4a", "1.2.3.4a:443"},
		{NAME_253 ".", NAME_253 ":443"},
		{"192.0.2.1:80", "192.0.2.1:80"},
		{"::FFFF:c000:201", "192.0.2.1:443"},
		{"2001:DB8:0::1:80", "[2001:db8::1:80]:443"},
		{"[2001:db8::1]:80", "[2001:db8::1]:80"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		char text[ENDPOINT_TEXT_SIZE];
		struct endpoint given, normal;
		struct err e;

		assert_int_equal(
			endpoint_parse(slice_str(cases[i][0]), 443, &given, &e),
			0);
		assert_string_equal(endpoint_format(&given, text), cases[i][1]);
		assert_int_equal(
			endpoint_parse(slice_str(text), 0, &normal, &e), 0);
		assert_true(endpoint_eq(&given, &normal));
	}
}

static void expect_refusals(const struct slice *cases, size_t count,
			    const char *why)
{
	for (size_t i = 0; i < count; i++) {
		struct endpoint to;
		struct err e;

		if (endpoint_parse(cases[i], 443, &to, &e) == 0)
			fail_msg("accepted %.*s", SLICE_FMT(cases[i]));
		assert_contains(e.text, why);
	}
}

TEST(a_name_with_nul_or_a_line_end_is_refused)
{
	static const struct slice cases[] = {
		S_INIT("a.com\0"),     S_INIT("a.com\0.b.com"),
		S_INIT("a.com\n"),     S_INIT("a.com\r\nb.com"),
		S_INIT("\ta.com"),     S_INIT("a.com "),
		S_INIT("192.0.2.1\0"), S_INIT("192.0.2.1\n"),
		S_INIT("[::1\0]"),
	};

	expect_refusals(cases, ARRAY_LEN(cases), "only letters");
}

TEST(an_address_in_another_notation_is_no_name)
{
	static const struct slice cases[] = {
		S_INIT("192.0.513"),  S_INIT("3221225985"),
		S_INIT("0300.0.2.1"), S_INIT("0xc0.0.2.0X1"),
		S_INIT("192.0.2.1."), S_INIT("192.0.2.256"),
		S_INIT("a.0x"),
	};

	expect_refusals(cases, ARRAY_LEN(cases), "ends in a number");
}

TEST(malformed_names_and_ports_are_refused)
{
	static const struct slice names[] = {
		S_INIT(""),
		S_INIT("."),
		S_INIT("com"),
		S_INIT(".a.com"),
		S_INIT("a..com"),
		S_INIT("-a.com"),
		S_INIT("a-.com"),
		S_INIT("a_b.com"),
		S_INIT("*.a.com"),
		S_INIT("\u00e4.com"),
		S_INIT("b.com@a.com"),
		S_INIT("a%2ecom"),
		S_INIT(LABEL_63 "a.com"),
		S_INIT(NAME_253 "a"),
		S_INIT("[a.com]"),
		S_INIT("[192.0.2.1]"),
		S_INIT("[::1"),
		S_INIT("[::1]x"),
		S_INIT("fe80::1%lo"),
		S_INIT("a.com:1:2"),
	};
	static const struct slice ports[] = {
		S_INIT("a.com:"),	 S_INIT("a.com:0"),
		S_INIT("a.com:65536"),	 S_INIT("a.com:+1"),
		S_INIT("a.com:1@b.com"), S_INIT("[::1]:x"),
	};

	expect_refusals(names, ARRAY_LEN(names), "not a host name");
	expect_refusals(ports, ARRAY_LEN(ports), "not a port");
}

static struct cidr range_of(const char *text)
{
	struct cidr c;
	struct err e;

	if (cidr_parse(slice_str(text), &c, &e) < 0)
		fail_msg("%s", e.text);
	return c;
}

TEST(a_range_has_one_spelling)
{
	static const char *const cases[][2] = {
		{"192.0.2.255/25", "192.0.2.128/25"},
		{"192.0.2.1", "192.0.2.1/32"},
		{"192.0.2.1/0", "0.0.0.0/0"},
		{"::ffff:192.0.2.1/96", "0.0.0.0/0"},
		{"2001:DB8:ffff::1/33", "2001:db8:8000::/33"},
	};
	static const char *const bad[] = {"",
					  "/8",
					  "192.0.2.0/",
					  "192.0.2/24",
					  "192.0.2.0/33",
					  "::/129",
					  "::ffff:0:0/95",
					  "192.0.2.0/255.255.255.0",
					  "a.com/8"};
	char text[CIDR_TEXT_SIZE];
	struct cidr c;
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		c = range_of(cases[i][0]);
		assert_string_equal(cidr_format(&c, text), cases[i][1]);
	}
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_int_equal(cidr_parse(slice_str(bad[i]), &c, &e), -1);
}

TEST(a_range_ends_at_its_last_bit)
{
	const uint32_t v4 = 0xc0000255;

	for (unsigned bits = 0; bits <= 32; bits++) {
		AUTO(freep) char *text = xasprintf("192.0.2.85/%u", bits);
		struct cidr c = range_of(text);

		for (unsigned flipped = 0; flipped < 32; flipped++) {
			struct addr a =
				addr_from_v4(v4 ^ 0x80000000U >> flipped);

			assert_int_equal(cidr_contains(&c, &a),
					 flipped >= bits);
		}
	}
}

TEST(the_two_families_never_meet)
{
	struct cidr v4 = range_of("0.0.0.0/0"), v6 = range_of("::/0");
	struct cidr one = range_of("192.0.2.1");

	assert_false(cidr_overlaps(&v4, &v6));
	assert_false(cidr_contains(&v6, &one.base));
	assert_true(cidr_overlaps(&one, &v4) && cidr_overlaps(&v4, &one));
	assert_int_equal(addr_v4(&one.base), 0xc0000201);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_endpoint_has_one_spelling),
		cmocka_unit_test(a_name_with_nul_or_a_line_end_is_refused),
		cmocka_unit_test(an_address_in_another_notation_is_no_name),
		cmocka_unit_test(malformed_names_and_ports_are_refused),
		cmocka_unit_test(a_range_has_one_spelling),
		cmocka_unit_test(a_range_ends_at_its_last_bit),
		cmocka_unit_test(the_two_families_never_meet),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
