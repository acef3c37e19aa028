/* Encodings, suggestions and errors. */
#include "base/text.h"

#include <errno.h>

#include "base/err.h"
#include "base/nearest.h"
#include "unit/unit.h"

struct pair {
	struct slice in;
	const char *out;
};

static void expect(void (*encode)(struct buf *, struct slice),
		   const struct pair *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO(buf_fini) struct buf out = buf_new(KIB);

		encode(&out, cases[i].in);
		assert_slice(buf_slice(&out), cases[i].out);
	}
}

TEST(printable_text_cannot_drive_a_terminal)
{
	static const struct pair cases[] = {
		{S_INIT("caf\u00e9 \U0001f511"), "caf\u00e9 \U0001f511"},
		{S_INIT("\33[2J\r\n\0\177"), "\\x1b[2J\\x0d\\x0a\\x00\\x7f"},
		{S_INIT("\xc2\x9b"), "\\xc2\\x9b"}, /* CSI */
		{S_INIT("\xe2\x80\xa8"),
		 "\\xe2\\x80\\xa8"},		    /* line separator */
		{S_INIT("\xc0\xaf"), "\\xc0\\xaf"}, /* overlong */
		{S_INIT("\xed\xa0\x80"), "\\xed\\xa0\\x80"}, /* surrogate */
		{S_INIT("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80"},
		{S_INIT("a\xe2\x82"), "a\\xe2\\x82"},
	};

	expect(text_printable, cases, ARRAY_LEN(cases));
}

TEST(a_json_string_stays_one_string)
{
	static const struct pair cases[] = {
		{S_INIT(""), "\"\""},
		{S_INIT("\"\\/\u00e9"), "\"\\\"\\\\/\u00e9\""},
		{S_INIT("\n\0\177\u2028"), "\"\\u000a\\u0000\\u007f\\u2028\""},
		{S_INIT("\xe2\""), "\"\\ufffd\\\"\""},
	};

	expect(text_json, cases, ARRAY_LEN(cases));
}

TEST(percent_escapes_are_decoded_once)
{
	static const struct pair cases[] = {
		{S_INIT("%41%2f%2F+"), "A//+"},
		{S_INIT("%2541"), "%41"},
		{S_INIT("%%41%4g%4"), "%A%4g%4"},
	};

	expect(text_unpercent, cases, ARRAY_LEN(cases));
}

TEST(base64_goes_both_ways)
{
	/* RFC 4648, section 10, and the last two digits. */
	static const struct pair cases[] = {
		{S_INIT(""), ""},
		{S_INIT("f"), "Zg=="},
		{S_INIT("fo"), "Zm8="},
		{S_INIT("foobar"), "Zm9vYmFy"},
		{S_INIT("\xfb\xff\0"), "+/8A"},
	};
	static const char *const bad[] = {"Z", "Zg==Zg==", "Zm-v", "Zm9v!"};
	AUTO(buf_fini) struct buf out = buf_new(KIB);

	expect(text_base64, cases, ARRAY_LEN(cases));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_true(text_unbase64(&out, slice_str(cases[i].out)));
		assert_true(slice_eq(buf_slice(&out), cases[i].in));
		buf_clear(&out);
	}
	assert_true(text_unbase64(&out, S(" Zm\r\n8=\n")));
	assert_slice(buf_slice(&out), "fo");
	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(text_unbase64(&out, slice_str(bad[i])));
}

TEST(only_a_near_word_is_suggested)
{
	static const char *const words[] = {"allow", "deny", "exact_host",
					    "port", "ports"};
	static const struct pair cases[] = {
		{S_INIT("alow"), "allow"},
		{S_INIT("dney"), "deny"},
		{S_INIT("PORTS"), "ports"},
		{S_INIT("host"), "exact_host"},
		{S_INIT("allowed_hosts"), "allow"},
		{S_INIT("remarks"), ""},
		{S_INIT(""), ""},
		{S_INIT("allow, followed by more text than any word would hold"),
		 ""},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct nearest near = nearest_to(cases[i].in);

		for (size_t j = 0; j < ARRAY_LEN(words); j++)
			nearest_offer(&near, words[j]);
		assert_slice(slice_str(near.best), cases[i].out);
	}
}

TEST(an_error_gains_context_and_keeps_its_code)
{
	struct err e;

	errno = ENOENT;
	err_fill_sys(&e, "open %s", "x");
	err_prefix(&e, "image %d", 1);
	assert_string_equal(e.text,
			    "image 1: open x: No such file or directory");
	assert_int_equal(e.code, ERR_NOT_FOUND);
	assert_int_equal(e.sys, ENOENT);

	err_fill(&e, ERR_LIMIT, "<%.5s>", e.text);
	assert_string_equal(e.text, "<image>");
	assert_int_equal(e.sys, 0);
	err_prefix(&e, "%2000s", "");
	assert_int_equal(strlen(e.text), sizeof(e.text) - 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(printable_text_cannot_drive_a_terminal),
		cmocka_unit_test(a_json_string_stays_one_string),
		cmocka_unit_test(percent_escapes_are_decoded_once),
		cmocka_unit_test(base64_goes_both_ways),
		cmocka_unit_test(only_a_near_word_is_suggested),
		cmocka_unit_test(an_error_gains_context_and_keeps_its_code),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
