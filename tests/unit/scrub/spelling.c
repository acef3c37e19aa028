#include "unit/scrub/support.h"

#include "base/text.h"

#define AWKWARD "p@ss/w+rd =\"<\xc3\xa9\xf0\x9f\x94\x91>'&~"

static void assert_masked(const struct scrubber *s, const char *spelling)
{
	BYTES(in);
	BYTES(expected);

	buf_printf(&in, "{\"seen\": \"%s\"}", spelling);
	buf_put(&expected, buf_slice(&in));
	memset(expected.mem + strlen("{\"seen\": \""), '*', strlen(spelling));
	assert_every_split(s, FILTER_IDENTITY, FILTER_BYTES, buf_slice(&in),
			   buf_slice(&expected));
}

TEST(escaped_as_common_encoders_do)
{
	static const char *const spellings[] = {
		AWKWARD,
		/* Python: quote, quote_plus */
		"p%40ss/w%2Brd%20%3D%22%3C%C3%A9%F0%9F%94%91%3E%27%26~",
		"p%40ss%2Fw%2Brd+%3D%22%3C%C3%A9%F0%9F%94%91%3E%27%26~",
		/* Python: json.dumps, also of a header that was read as Latin-1
		 */
		"p@ss/w+rd =\\\"<\\u00e9\\ud83d\\udd11>'&~",
		"p@ss/w+rd =\\\"<\\u00c3\\u00a9\\u00f0\\u009f\\u0094\\u0091>'&~",
		/* Go: QueryEscape, PathEscape, json.Marshal */
		"p%40ss%2Fw%2Brd+%3D%22%3C%C3%A9%F0%9F%94%91%3E%27%26~",
		"p@ss%2Fw+rd%20=%22%3C%C3%A9%F0%9F%94%91%3E%27&~",
		"p@ss/w+rd =\\\"\\u003c\303\251\360\237\224\221\\u003e'\\u0026~",
		/* JavaScript: encodeURIComponent, encodeURI, JSON.stringify */
		"p%40ss%2Fw%2Brd%20%3D%22%3C%C3%A9%F0%9F%94%91%3E'%26~",
		"p@ss/w+rd%20=%22%3C%C3%A9%F0%9F%94%91%3E'&~",
		"p@ss/w+rd =\\\"<\303\251\360\237\224\221>'&~",
		/* Java: URLEncoder */
		"p%40ss%2Fw%2Brd+%3D%22%3C%C3%A9%F0%9F%94%91%3E%27%26%7E",
		/* Escaped slashes, and lower-case digits */
		"p@ss\\/w+rd =\\\"<\\u00e9\\ud83d\\udd11>'&~",
		"p%40ss%2fw%2brd%20%3d%22%3c%c3%a9%f0%9f%94%91%3e%27%26~",
	};
	SCRUBBER(s, S(AWKWARD));

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++)
		assert_masked(s, spellings[i]);
}

/* Appends base64 as some encoder writes it: style picks the last two digits. */
static void put_base64(struct buf *out, struct slice bytes, size_t style)
{
	static const char *const digits[][2] = {
		{"+", "/"},	{"-", "_"},   {"%2B", "%2F"},
		{"%2b", "%2f"}, {"+", "\\/"}, {"\\u002B", "/"},
	};
	BYTES(text);

	text_base64(&text, bytes);
	for (size_t i = 0; i < buf_len(&text); i++) {
		uint8_t c = text.mem[i];

		if (c == '+' || c == '/')
			buf_str(out,
				digits[style % ARRAY_LEN(digits)][c == '/']);
		else
			buf_u8(out, c);
	}
}

/* Only the digits that hold bits of the neighbouring bytes may be left. */
TEST(base64_at_each_alignment)
{
	for (uint64_t round = 0; round < 300; round++) {
		uint64_t seed = round;
		size_t before = round % 3, after = round / 3 % 3;
		size_t len = 8 + below(&seed, 80), style = below(&seed, 6);
		BYTES(bytes);
		BYTES(in);
		BYTES(out);
		struct err e;

		put_random(&bytes, &seed, S("ab"), before);
		put_random(&bytes, &seed, S("abcXYZ019>?~"), len);
		put_random(&bytes, &seed, S("ab"), after);
		put_base64(&in, buf_slice(&bytes), style);

		SCRUBBER(s, slice_of(bytes.mem + before, len));
		FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
		assert_int_equal(
			pour_randomly(f, buf_slice(&in), &seed, &out, &e), 0);
		assert_int_equal(buf_len(&out), buf_len(&in));

		size_t left = 0;
		for (size_t i = 0; i < buf_len(&out); i++)
			left += out.mem[i] != '*' && out.mem[i] != '=';
		assert_in_range(left, 0,
				howmany(8 * before, 6) + howmany(8 * after, 6));
	}
}

TEST(basic_credentials)
{
	SCRUBBER(s, S(TOKEN));

	assert_every_split(
		s, FILTER_IDENTITY, FILTER_BYTES,
		S("Basic Z2l0OmdocF9DYW5hcnkwMTIzNDU2Nzg5YWJjZGVmWFla\r\n"),
		S("Basic Z2l0Om**************************************\r\n"));
}

TEST(a_key_of_several_lines)
{
	SCRUBBER(s, S("first-line-of-key\r\nsecond-line-of-key\n==\n"));

	assert_masked(s, "first-line-of-key");
	assert_masked(s, "second-line-of-key");
	assert_masked(s, "first-line-of-key\\r\\nsecond-line-of-key\\n==\\n");
	assert_every_split(s, FILTER_IDENTITY, FILTER_BYTES, S("a == b\n"),
			   S("a == b\n"));
}

TEST(three_bytes_are_too_few_to_mask)
{
	SCRUBBER(s, S("abc"));

	scrubber_add(s, S(""));
	scrubber_add(s, S("wxyz"));
	assert_every_split(s, FILTER_IDENTITY, FILTER_BYTES, S("abc wxyz"),
			   S("abc ****"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(escaped_as_common_encoders_do),
		cmocka_unit_test(base64_at_each_alignment),
		cmocka_unit_test(basic_credentials),
		cmocka_unit_test(a_key_of_several_lines),
		cmocka_unit_test(three_bytes_are_too_few_to_mask),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
