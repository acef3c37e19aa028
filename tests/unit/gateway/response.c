#include "gateway/response.h"

#include "unit/gateway/support.h"

#define SECRET "canary-0123456789"
#define MASKED "*****************"
/* "<" SECRET ">" as raw deflate, in one stored block. */
#define DEFLATED "\1\x13\0\xec\xff<" SECRET ">"

static struct scrubber *scrubber;

static int set_up(UNUSED void **state)
{
	scrubber = scrubber_new();
	scrubber_add(scrubber, S(SECRET));
	return 0;
}

static int tear_down(UNUSED void **state)
{
	scrubber_free(scrubber);
	return 0;
}

TEST(fields_are_cleaned_as_the_treatment_says)
{
	static const struct {
		struct treatment treatment;
		const char *fields, *reason;
		unsigned hits;
	} cases[] = {
		{{0},
		 "Set-Cookie: a\nset-cookie2: b\n" SECRET ": " SECRET "\n",
		 SECRET},
		{{.carries_secret = true}, SECRET ": " SECRET "\n", SECRET},
		{{.scrubbed = true},
		 "Set-Cookie: a\nset-cookie2: b\n" MASKED ": " MASKED "\n",
		 MASKED,
		 3},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini) struct http_msg m = {.reason = S(SECRET)};

		add_fields(&m,
			   "Alt-Svc: h3\nSet-Cookie: a\nset-cookie2: b\n" SECRET
			   ": " SECRET);
		assert_int_equal(
			response_clean(&m, &cases[i].treatment, scrubber),
			cases[i].hits);
		assert_fields(&m, cases[i].fields);
		assert_slice(m.reason, cases[i].reason);
	}
}

/* Takes the filter. `in` is a whole body, or the start of one. */
static void assert_yields(struct filter *f, struct slice in, bool whole,
			  struct slice expected)
{
	AUTO(buf_fini) struct buf all = buf_new(KIB);
	struct slice out;
	struct err e;

	filter_feed(f, in);
	if (whole)
		filter_end(f);
	while (filter_next(f, &out, &e) > 0)
		buf_put(&all, out);
	filter_free(f);
	assert_int_equal(buf_len(&all), expected.len);
	assert_memory_equal(buf_slice(&all).ptr, expected.ptr, expected.len);
}

static struct filter *filter_for(struct http_msg *head, const char *fields)
{
	struct filter *f = NULL;
	struct err e;

	add_fields(head, fields);
	if (response_filter(head, scrubber, &f, &e) < 0)
		fail_msg("%s: %s", fields, e.text);
	assert_int_equal(f != NULL, head->has_body);
	return f;
}

TEST(a_body_without_a_coding_keeps_its_description)
{
	static const char *const cases[] = {
		"Digest: a\n",
		"Content-Encoding: \n",
		"Content-Encoding: Identity\ngrpc-encoding: identity\n",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini)
		struct http_msg head = {.has_body = true, .has_length = true};

		assert_yields(filter_for(&head, cases[i]), S("<" SECRET ">"),
			      true, S("<" MASKED ">"));
		assert_fields(&head, cases[i]);
		assert_true(head.has_length);
	}
}

TEST(a_decoded_body_is_described_as_such)
{
	static const char *const cases[] = {
		"A: b\nContent-Encoding: DEFLATE\n",
		"A: b\nContent-Encoding: identity, deflate,\n",
		"Content-Encoding: deflate\nA: b\nContent-Encoding: identity\n",
		"Content-Encoding: deflate\nContent-MD5: a\nContent-Digest: a\nRepr-Digest: a\nDigest: a\nA: b\n",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini)
		struct http_msg head = {.has_body = true, .has_length = true};

		assert_yields(filter_for(&head, cases[i]), S(DEFLATED), true,
			      S("<" MASKED ">"));
		assert_fields(&head, "A: b\n");
		assert_false(head.has_length);
	}
}

TEST(the_end_of_a_message_is_not_held_back)
{
	static const struct {
		const char *fields;
		bool websocket;
		struct slice in, out;
	} cases[] = {
		{"Content-Type: application/grpc", false,
		 S_INIT("\0\0\0\0\3can"), S_INIT("\0\0\0\0\3can")},
		{"Content-Type: application/grpc+json\ngrpc-encoding: gzip",
		 false, S_INIT("\0\0\0\0\3can"), S_INIT("\0\0\0\0\3can")},
		{"", true, S_INIT("\x81\3can"), S_INIT("\x81\3can")},
		{"Content-Type: text/plain", false, S_INIT("> can"),
		 S_INIT("> ")},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini)
		struct http_msg head = {.has_body = true,
					.websocket = cases[i].websocket};

		assert_yields(filter_for(&head, cases[i].fields), cases[i].in,
			      false, cases[i].out);
	}
}

TEST(a_body_that_cannot_be_read_is_an_error_that_quotes_nothing)
{
	static const char *const cases[] = {
		("Content-Encoding: " SECRET),
		"Content-Encoding: identity\nContent-Encoding: compress",
		"Content-Encoding: gzip, br",
		"Content-Encoding: gzip\nContent-Encoding: gzip",
		"Content-Type: application/grpc\nContent-Encoding: gzip",
		"Content-Type: application/grpc-web\ngrpc-encoding: gzip",
		"Connect-Content-Encoding: identity\nConnect-Content-Encoding: gzip",
		"Sec-WebSocket-Extensions: permessage-deflate",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(http_msg_fini) struct http_msg head = {0};
		struct filter *f = filter_for(&head, cases[i]);
		struct err e;

		head.has_body = true;
		if (response_filter(&head, scrubber, &f, &e) == 0)
			fail_msg("accepted %s", cases[i]);
		assert_null(f);
		assert_null(strstr(e.text, SECRET));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(fields_are_cleaned_as_the_treatment_says),
		cmocka_unit_test(a_body_without_a_coding_keeps_its_description),
		cmocka_unit_test(a_decoded_body_is_described_as_such),
		cmocka_unit_test(the_end_of_a_message_is_not_held_back),
		cmocka_unit_test(
			a_body_that_cannot_be_read_is_an_error_that_quotes_nothing),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
