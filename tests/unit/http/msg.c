#include <ctype.h>

#include "unit/http/fields.h"

TEST(tokens_and_values_are_those_of_the_rfc)
{
	for (int c = 0; c <= UINT8_MAX; c++) {
		const uint8_t text[] = {'a', (uint8_t)c, 'z'};
		struct slice s = slice_of(text, sizeof(text));

		assert_int_equal(http_is_token(s),
				 isgraph(c) &&
					 !strchr("\"(),/:;<=>?@[\\]{}", c));
		assert_int_equal(http_is_value(s), c == '\t' || !iscntrl(c));
	}
	assert_false(http_is_token(S("")));
	assert_true(http_is_value(S("")));
}

TEST(a_peers_field_is_checked_and_trimmed)
{
	static const struct slice bad[][2] = {
		{S_INIT(""), S_INIT("v")},
		{S_INIT("a b"), S_INIT("v")},
		{S_INIT(":a"), S_INIT("v")},
		{S_INIT("a"), S_INIT("v\r\nb: w")},
		{S_INIT("a"), S_INIT("v\n")},
		{S_INIT("a"), S_INIT("v\0")},
	};
	AUTO(http_msg_fini) struct http_msg m = {0};
	struct err e;

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		assert_int_equal(http_add_checked(&m, bad[i][0], bad[i][1], &e),
				 -1);
		assert_int_equal(e.code, ERR_INVALID);
	}
	assert_int_equal(http_add_checked(&m, S("A"), S(" \tv w "), &e), 0);
	assert_fields(&m, "A: v w\n");
}

TEST(fields_are_counted)
{
	AUTO(http_msg_fini) struct http_msg m = {0};
	struct err e;

	for (size_t i = 0; i < HTTP_FIELDS_MAX; i++)
		assert_int_equal(
			http_add_checked(&m, S("connection"), S("x"), &e), 0);
	assert_int_equal(http_add_checked(&m, S("x"), S("y"), &e), -1);
	assert_int_equal(e.code, ERR_LIMIT);
	assert_int_equal(http_msg_seal(&m, &e), 0);
	assert_fields(&m, "");
}

TEST(fields_are_found_and_removed_in_any_case)
{
	AUTO(http_msg_fini) struct http_msg m = {0};

	add_fields(&m, "List: a, B\nOther: c\nLIST: ,\td ,\nLists: e\n");
	assert_slice(http_value(&m, S("list")), "a, B");
	assert_slice(http_value(&m, S("lis")), "");
	assert_true(http_lists(&m, S("list"), S("b")));
	assert_true(http_lists(&m, S("list"), S("D")));
	assert_false(http_lists(&m, S("list"), S("c")));
	assert_false(http_lists(&m, S("list"), S("a, B")));
	http_remove(&m, S("list"));
	assert_fields(&m, "Other: c\nLists: e\n");
}

/* Credentials are added to such a copy, and must not stay for a retry. */
TEST(adding_to_a_borrowed_message_leaves_its_source_alone)
{
	AUTO(http_msg_fini) struct http_msg m = {0};

	add_fields(&m, "a: 1\n");
	struct http_msg copy = http_msg_borrow(&m);

	add_fields(&copy, "b: 2\n");
	assert_ptr_not_equal(copy.fields, m.fields);
	assert_fields(&copy, "a: 1\nb: 2\n");
	http_msg_fini(&copy);
	assert_fields(&m, "a: 1\n");
}

TEST(sealing_drops_what_belongs_to_one_hop)
{
	static const struct {
		const char *before, *after;
	} cases[] = {
		{"Keep-Alive: 5\nA: 1\nProxy-Connection: x\n", "A: 1\n"},
		{"Proxy-Authorization: x\nProxy-Authenticate: y\n", ""},
		{"Upgrade: h2c\nHTTP2-Settings: x\nTE: gzip\n", ""},
		{"Transfer-Encoding: chunked\nTrailer: a\n", "Trailer: a\n"},
		{"Content-Length: 5\n", ""},
		{"A: 1\nConnection: a, close\nB: 2\nA: 3\n", "B: 2\n"},
		{"Connection: a\nConnection: B\nA: 1\nb: 2\nC: 3\n", "C: 3\n"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini) struct http_msg m = {0};
		struct err e;

		add_fields(&m, cases[i].before);
		assert_int_equal(http_msg_seal(&m, &e), 0);
		assert_fields(&m, cases[i].after);
	}
}

TEST(sealing_keeps_the_meaning_of_what_it_drops)
{
	AUTO(http_msg_fini) struct http_msg m = {0};
	struct err e;

	add_fields(&m,
		   "TE: gzip, Trailers\nContent-Length: 9223372036854775807\n");
	assert_int_equal(http_msg_seal(&m, &e), 0);
	assert_true(m.takes_trailers && m.has_length);
	assert_int_equal(m.length, INT64_MAX);
}

TEST(sealing_refuses_doubtful_fields)
{
	static const char *const cases[] = {
		"Content-Length:",
		"Content-Length: +5",
		"Content-Length: 5, 5",
		"Content-Length: 0x5",
		"Content-Length: 9223372036854775808",
		"Content-Length: 5\ncontent-length: 5",
		"Connection: Authorization",
		"Connection: close, content-encoding",
		"Connection: content-length",
		"Connection: close\nConnection: host",
		"Connection: transfer-encoding",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini) struct http_msg m = {0};
		struct err e;

		add_fields(&m, cases[i]);
		if (http_msg_seal(&m, &e) == 0)
			fail_msg("accepted %s", cases[i]);
		assert_int_equal(e.code, ERR_INVALID);
	}
}

TEST(sealing_checks_the_method_and_the_target)
{
	static const struct {
		const char *method, *target;
		bool valid;
	} cases[] = {
		{"GET", "/", true},
		{"M-SEARCH", "/a%2fb?c=\xc3\xa9|{}", true},
		{"OPTIONS", "*", true},
		{"CONNECT", "", true},
		{"CONNECT", "/", false},
		{"GET", "*", false},
		{"GET", "", false},
		{"GET", "a", false},
		{"GET", "/a b", false},
		{"GET", "/a\tb", false},
		{"GET", "/a\r\n", false},
		{"GET", "/a\x7f", false},
		{"GET", "/a#b", false},
		{"GET /", "/", false},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct http_msg m = {.method = slice_str(cases[i].method),
				     .target = slice_str(cases[i].target)};
		struct err e;

		if ((http_msg_seal(&m, &e) == 0) != cases[i].valid)
			fail_msg("%s %s", cases[i].method, cases[i].target);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(tokens_and_values_are_those_of_the_rfc),
		cmocka_unit_test(a_peers_field_is_checked_and_trimmed),
		cmocka_unit_test(fields_are_counted),
		cmocka_unit_test(fields_are_found_and_removed_in_any_case),
		cmocka_unit_test(
			adding_to_a_borrowed_message_leaves_its_source_alone),
		cmocka_unit_test(sealing_drops_what_belongs_to_one_hop),
		cmocka_unit_test(sealing_keeps_the_meaning_of_what_it_drops),
		cmocka_unit_test(sealing_refuses_doubtful_fields),
		cmocka_unit_test(sealing_checks_the_method_and_the_target),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
