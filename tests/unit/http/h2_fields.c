#include "http/h2_fields.h"

#include "unit/http/fields.h"

static void add(struct h2_block *b, const char *name, const char *value)
{
	struct err e;

	assert_int_equal(h2_block_add(b, slice_str(name), slice_str(value), &e),
			 0);
}

TEST(a_request_is_decoded_and_its_cookies_are_joined)
{
	AUTO(h2_block_fini) struct h2_block b = {0};
	struct err e;

	add(&b, ":method", "PUT");
	add(&b, ":scheme", "https");
	add(&b, ":authority", "a.example");
	add(&b, ":path", "/b?c");
	add(&b, "cookie", "a=1");
	add(&b, "content-length", "5");
	add(&b, "proxy-authorization", "x");
	add(&b, "cookie", "b=2");
	assert_int_equal(h2_block_end(&b, &e), 0);
	assert_slice(b.msg.method, "PUT");
	assert_slice(b.msg.scheme, "https");
	assert_slice(b.msg.authority, "a.example");
	assert_slice(b.msg.target, "/b?c");
	assert_int_equal(b.msg.length, 5);
	assert_fields(&b.msg, "cookie: a=1; b=2\n");
}

/* nghttp2 refuses most of these first; we do not depend on it. */
TEST(malformed_fields_are_refused)
{
	static const char *const cases[][2] = {
		{":status", "099"}, {":status", "1000"},
		{":status", "2xx"}, {":protocol", "websocket"},
		{"a b", "c"},	    {"a", "b\r\nc: d"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(h2_block_fini) struct h2_block b = {0};
		struct err e;

		assert_int_equal(h2_block_add(&b, slice_str(cases[i][0]),
					      slice_str(cases[i][1]), &e),
				 -1);
	}
}

TEST(past_a_limit_nothing_more_is_kept)
{
	static const size_t value_lens[] = {1, KIB};

	for (size_t i = 0; i < ARRAY_LEN(value_lens); i++) {
		AUTO(h2_block_fini) struct h2_block b = {0};
		AUTO(freep)
		char *value = xasprintf("%0*d", (int)value_lens[i], 0);
		struct err e;

		for (size_t n = 0; n <= HTTP_FIELDS_MAX; n++)
			add(&b, "a", value);
		assert_true(
			b.msg.nfields <=
			MIN(HTTP_FIELDS_MAX, HTTP_HEAD_MAX / value_lens[i]));
		assert_int_equal(h2_block_end(&b, &e), -1);
		assert_int_equal(e.code, ERR_LIMIT);
	}
}

static void assert_encoded(const struct http_msg *m, const char *expected)
{
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	AUTO(h2_fields_fini) struct h2_fields f = {0};

	h2_fields_init(&f, m);
	for (const nghttp2_nv *nv = f.list; nv < f.list + f.n; nv++)
		buf_printf(&text, "%.*s=%.*s%s ", (int)nv->namelen, nv->name,
			   (int)nv->valuelen, nv->value,
			   nv->flags & NGHTTP2_NV_FLAG_NO_INDEX ? "(unindexed)"
								: "");
	assert_slice(buf_slice(&text), expected);
}

/* In a shared table, the size of a guest's guess would tell whether it is
 * right. */
TEST(a_secret_stays_out_of_the_compression_table)
{
	AUTO(http_msg_fini)
	struct http_msg m = {.method = S("GET"),
			     .scheme = S("https"),
			     .authority = S("a.example"),
			     .target = S("/"),
			     .takes_trailers = true,
			     .has_length = true};

	http_add(&m, S("a"), S("b"));
	http_add(&m, S("x-key"), S("canary"))->secret = true;
	assert_encoded(
		&m,
		":method=GET :scheme=https :authority=a.example :path=/ a=b x-key=canary(unindexed) te=trailers content-length=0 ");
}

TEST(a_length_is_sent_only_where_one_may_be)
{
	static const struct {
		uint16_t status;
		const char *encoded;
	} cases[] = {
		{200, ":status=200 content-length=5 "},
		{304, ":status=304 content-length=5 "},
		{204, ":status=204 "},
		{103, ":status=103 "},
		{0, ""}, /* trailers */
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_encoded(&(struct http_msg){.status = cases[i].status,
						  .has_length = true,
						  .length = 5},
			       cases[i].encoded);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			a_request_is_decoded_and_its_cookies_are_joined),
		cmocka_unit_test(malformed_fields_are_refused),
		cmocka_unit_test(past_a_limit_nothing_more_is_kept),
		cmocka_unit_test(a_secret_stays_out_of_the_compression_table),
		cmocka_unit_test(a_length_is_sent_only_where_one_may_be),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
