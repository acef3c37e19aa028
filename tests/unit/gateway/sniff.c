#include "gateway/sniff.h"

#include "unit/gateway/support.h"

/* A server_name extension: its type and length, the list's, and one entry. */
#define NAME_ENTRY                                                             \
	"\0\0\x0b"                                                             \
	"Example.COM"
#define SNI "\0\0\0\x10\0\x0e" NAME_ENTRY
#define PADDING "\0\x15\0\2\0\0"

static struct greeting decided(struct slice bytes, bool expect_others)
{
	struct greeting g;

	if (!sniff(bytes, expect_others, &g))
		fail_msg("undecided on %.*s", SLICE_FMT(slice_head(bytes, 40)));
	return g;
}

/* `tail` is what follows the compression methods. */
static struct buf hello_ending(struct slice tail)
{
	static const uint8_t version_and_random[34] = {3, 3};
	struct slice lists = S("\0"
			       "\0\2\x13\1"
			       "\1\0");
	struct buf message = buf_new(MIB);

	buf_be32(&message, (uint32_t)(1 << 24 | (sizeof(version_and_random) +
						 lists.len + tail.len)));
	buf_put(&message,
		slice_of(version_and_random, sizeof(version_and_random)));
	buf_put(&message, lists);
	buf_put(&message, tail);
	return message;
}

static struct buf hello_with(struct slice extensions)
{
	AUTO(buf_fini) struct buf tail = buf_new(MIB);

	buf_str16(&tail, extensions);
	return hello_ending(buf_slice(&tail));
}

/* Takes the message. */
static struct buf in_records(struct buf message, size_t record_len)
{
	struct buf records = buf_new(MIB);

	for (struct slice rest = buf_slice(&message); rest.len > 0;
	     rest = slice_skip(rest, record_len)) {
		buf_put(&records, S("\x16\3\1"));
		buf_str16(&records, slice_head(rest, record_len));
	}
	buf_fini(&message);
	return records;
}

static enum protocol protocol_of(struct buf message)
{
	AUTO(buf_fini) struct buf records = in_records(message, KIB);

	return decided(buf_slice(&records), true).protocol;
}

TEST(first_bytes)
{
	static const struct {
		struct slice bytes;
		enum protocol on_the_web, among_others;
	} cases[] = {
		{S_INIT("GET / HTTP/1.1\r\n"), PROTOCOL_HTTP1, PROTOCOL_HTTP1},
		{S_INIT("POST /a HTTP/1.0\n"), PROTOCOL_HTTP1, PROTOCOL_HTTP1},
		{S_INIT("m-search * HTTP/1.1\r\n"), PROTOCOL_HTTP1,
		 PROTOCOL_HTTP1},
		{S_INIT("PRI * HTTP/2.0\r\n"), PROTOCOL_HTTP2, PROTOCOL_HTTP2},
		{S_INIT("GET key\r\n"), PROTOCOL_HTTP1, PROTOCOL_OTHER},
		{S_INIT("\r\nGET key\r\n"), PROTOCOL_HTTP1, PROTOCOL_OTHER},
		{S_INIT("SSH-2.0-x\r\n"), PROTOCOL_OTHER, PROTOCOL_OTHER},
		{S_INIT(" GET"), PROTOCOL_OTHER, PROTOCOL_OTHER},
		{S_INIT("\0\0\0\x08"), PROTOCOL_OTHER, PROTOCOL_OTHER},
		{S_INIT("\x16\4"), PROTOCOL_OTHER, PROTOCOL_OTHER},
		{S_INIT("LONGERTHANANYMETHODTHEREIS"), PROTOCOL_OTHER,
		 PROTOCOL_OTHER},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		const enum protocol expected[] = {cases[i].on_the_web,
						  cases[i].among_others};

		for (size_t others = 0; others < 2; others++) {
			assert_int_equal(
				decided(cases[i].bytes, others).protocol,
				expected[others]);
			/* An early answer must be the final one. */
			for (size_t len = 0; len < cases[i].bytes.len; len++) {
				struct greeting g;

				if (sniff(slice_head(cases[i].bytes, len),
					  others, &g) &&
				    g.protocol != expected[others])
					fail_msg("case %zu, after %zu bytes", i,
						 len);
			}
		}
	}
}

TEST(a_hello_is_read_once_it_is_whole_however_it_is_divided)
{
	for (size_t record_len = 1; record_len < 90; record_len++) {
		AUTO(buf_fini)
		struct buf records = in_records(
			hello_with(S(PADDING SNI PADDING)), record_len);
		struct slice all = buf_slice(&records);
		struct greeting g;

		for (size_t len = 0; len < all.len; len++)
			assert_false(sniff(slice_head(all, len), true, &g));
		g = decided(all, true);
		assert_int_equal(g.protocol, PROTOCOL_TLS);
		assert_true(g.has_name);
		assert_string_equal(g.name.text, "example.com");
	}
}

TEST(a_hello_needs_no_name)
{
	AUTO(buf_fini)
	struct buf records = in_records(hello_with(S(PADDING)), KIB);
	struct greeting g = decided(buf_slice(&records), false);

	assert_int_equal(g.protocol, PROTOCOL_TLS);
	assert_false(g.has_name);
	assert_int_equal(protocol_of(hello_ending(S(""))), PROTOCOL_TLS);
}

TEST(a_hello_that_a_server_could_read_otherwise_is_bad)
{
	static const struct slice extensions[] = {
		S_INIT(SNI SNI),
		S_INIT("\0\0\0\x1e\0\x1c" NAME_ENTRY
			       NAME_ENTRY), /* in one list */
		S_INIT("\0\0\0\x1e\0\x0e" NAME_ENTRY NAME_ENTRY), /* after it */
		S_INIT("\0\0\0\x10\0\x0e\1\0\x0b"
		       "example.com"), /* not a host */
		S_INIT("\0\0\0\x10\0\x0e\0\0\x0b"
		       "example.co\0"),
		S_INIT("\0\0\0\x10\0\x0e\0\0\x0b"
		       "example.co\n"),
		S_INIT("\0\0\0\0"),
		S_INIT(SNI "\0"),
		S_INIT(SNI "\0\x15\0\2\0"),
	};
	struct buf other_message = hello_with(S(SNI));

	for (size_t i = 0; i < ARRAY_LEN(extensions); i++)
		if (protocol_of(hello_with(extensions[i])) != PROTOCOL_BAD_TLS)
			fail_msg("case %zu", i);
	assert_int_equal(protocol_of(hello_ending(S("\0\0" SNI))),
			 PROTOCOL_BAD_TLS);
	REQUIRE(other_message.mem != NULL);
	other_message.mem[0] = 2;
	assert_int_equal(protocol_of(other_message), PROTOCOL_BAD_TLS);
}

TEST(another_kind_of_record_within_a_hello_is_bad)
{
	AUTO(buf_fini) struct buf records = in_records(hello_with(S(SNI)), 50);

	REQUIRE(records.mem != NULL);
	records.mem[5 + 50] = 23;
	assert_int_equal(decided(buf_slice(&records), true).protocol,
			 PROTOCOL_BAD_TLS);
}

TEST(there_is_an_end_to_waiting)
{
	AUTO(buf_fini) struct buf hello = buf_new(MIB), line = buf_new(MIB);

	buf_put(&hello, S("\x16\3\1\0\4\1\xff\xff\xff"));
	buf_put(&line, S("GET /"));
	while (buf_len(&line) <= SNIFF_MAX) {
		buf_put(&hello, S("\x16\3\1\0\0"));
		buf_put(&line, S("aaaaa"));
	}
	assert_int_equal(decided(buf_slice(&hello), true).protocol,
			 PROTOCOL_BAD_TLS);
	assert_int_equal(decided(buf_slice(&line), true).protocol,
			 PROTOCOL_OTHER);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(first_bytes),
		cmocka_unit_test(
			a_hello_is_read_once_it_is_whole_however_it_is_divided),
		cmocka_unit_test(a_hello_needs_no_name),
		cmocka_unit_test(
			a_hello_that_a_server_could_read_otherwise_is_bad),
		cmocka_unit_test(another_kind_of_record_within_a_hello_is_bad),
		cmocka_unit_test(there_is_an_end_to_waiting),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
