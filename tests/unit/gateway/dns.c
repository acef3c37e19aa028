#include "gateway/dns.h"

#include "unit/gateway/support.h"

/* Id 0x1234, then the flags and the numbers of questions and answers. */
#define HEADER(flags, questions, answers)                                      \
	"\x12\x34" flags "\0" questions "\0" answers "\0\0\0\0"
#define QUERY HEADER("\1\0", "\1", "\0")
#define NAME "\3aPi\7example\3com\0"
#define TYPE_A "\0\1\0\1"
#define TYPE_AAAA "\0\x1c\0\1"
#define TYPE_ANY "\0\xff\0\1"
#define ANSWER "\xc0\x0c" TYPE_A "\0\0\x0e\x10\0\4\x2c\x80\0\7"
#define EDNS "\0\0\x29\x04\xd0\0\0\0\0\0\0"

static struct dns_query parsed(struct slice message)
{
	struct dns_query q;

	assert_true(dns_parse(message, &q));
	return q;
}

TEST(replies)
{
	static const struct slice cases[][2] = {
		{S_INIT(QUERY NAME TYPE_A),
		 S_INIT(HEADER("\x81\x80", "\1", "\1") NAME TYPE_A ANSWER)},
		{S_INIT(QUERY NAME TYPE_A EDNS),
		 S_INIT(HEADER("\x81\x80", "\1", "\1") NAME TYPE_A ANSWER)},
		{S_INIT(HEADER("\6\x7f", "\1", "\0") NAME TYPE_ANY),
		 S_INIT(HEADER("\x80\x80", "\1", "\1") NAME TYPE_ANY ANSWER)},
		{S_INIT(QUERY NAME TYPE_AAAA),
		 S_INIT(HEADER("\x81\x80", "\1", "\0") NAME TYPE_AAAA)},
		{S_INIT(QUERY "\3one\0" TYPE_A),
		 S_INIT(HEADER("\x81\x83", "\1", "\0") "\3one\0" TYPE_A)},
		{S_INIT(QUERY NAME "\0\1\0\3"),
		 S_INIT(HEADER("\x81\x84", "\1", "\0") NAME "\0\1\0\3")},
		{S_INIT(HEADER("\x28\0", "\1", "\0") NAME TYPE_A),
		 S_INIT(HEADER("\xa8\x84", "\0", "\0"))},
		{S_INIT(HEADER("\1\0", "\2", "\0") NAME TYPE_A NAME TYPE_A),
		 S_INIT(HEADER("\x81\x81", "\0", "\0"))},
		{S_INIT(HEADER("\1\0", "\0", "\0") NAME TYPE_A),
		 S_INIT(HEADER("\x81\x81", "\0", "\0"))},
		{S_INIT(QUERY "\xc0\x0c" TYPE_A),
		 S_INIT(HEADER("\x81\x81", "\0", "\0"))},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf reply = buf_new(DNS_REPLY_MAX);
		struct dns_query q = parsed(cases[i][0]);

		dns_reply(&q, 0x2c800007, &reply);
		if (!slice_eq(buf_slice(&reply), cases[i][1]))
			fail_msg("case %zu", i);
	}
	assert_string_equal(parsed(cases[0][0]).name.text, API);
}

TEST(names_that_do_not_exist)
{
	static const struct slice cases[] = {
		S_INIT(QUERY "\0" TYPE_A),
		S_INIT(QUERY "\13api.example\3com\0" TYPE_A),
		S_INIT(QUERY "\3api\7example\4com.\0" TYPE_A),
		S_INIT(QUERY "\4api\0\7example\3com\0" TYPE_A),
		S_INIT(QUERY "\4api\n\7example\3com\0" TYPE_A),
		S_INIT(QUERY "\003203\0010\003113\0017\0" TYPE_A),
		S_INIT(QUERY "\0017\7in-addr\4ARPA\0" TYPE_A),
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (parsed(cases[i]).code != DNS_NO_SUCH_NAME)
			fail_msg("case %zu", i);
}

TEST(the_lengths_of_labels_and_names)
{
	static const struct {
		int labels[4];
		enum dns_code code;
	} cases[] = {
		{{63, 63, 63, 61}, DNS_OK},
		{{63, 63, 63, 62}, DNS_MALFORMED},
		{{64, 2, 2, 2}, DNS_MALFORMED},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini)
		struct buf query = buf_new(KIB), reply = buf_new(DNS_REPLY_MAX);

		buf_put(&query, S(QUERY));
		for (size_t n = 0; n < ARRAY_LEN(cases[i].labels); n++)
			buf_printf(&query, "%cz%0*d", cases[i].labels[n],
				   cases[i].labels[n] - 1, 0);
		buf_put(&query, S("\0" TYPE_A));

		struct dns_query q = parsed(buf_slice(&query));

		assert_int_equal(q.code, cases[i].code);
		dns_reply(&q, 0, &reply);
		assert_false(reply.bad);
	}
}

TEST(a_query_that_is_cut_short_gets_no_address)
{
	const struct slice whole = S(QUERY NAME TYPE_A);
	struct dns_query q;

	for (size_t len = 0; len < whole.len; len++) {
		if (len < S(QUERY).len)
			assert_false(dns_parse(slice_head(whole, len), &q));
		else
			assert_int_equal(parsed(slice_head(whole, len)).code,
					 DNS_MALFORMED);
	}
}

TEST(a_reply_gets_no_reply)
{
	struct dns_query q;

	assert_false(
		dns_parse(S(HEADER("\x81\0", "\1", "\0") NAME TYPE_A), &q));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(replies),
		cmocka_unit_test(names_that_do_not_exist),
		cmocka_unit_test(the_lengths_of_labels_and_names),
		cmocka_unit_test(a_query_that_is_cut_short_gets_no_address),
		cmocka_unit_test(a_reply_gets_no_reply),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
