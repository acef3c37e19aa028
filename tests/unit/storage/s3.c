#include "storage/s3_url.h"
#include "storage/s3_xml.h"
#include "unit/unit.h"

#define ENTRY(key)                                                             \
	"<Contents><Key>" key "</Key><LastModified>1970-01-01T00:00:02.5Z"     \
	"</LastModified><Size>7</Size></Contents>"
#define PAGE(more, rest)                                                       \
	"<ListBucketResult><IsTruncated>" more "</IsTruncated>" rest           \
	"</ListBucketResult>\n"

TEST(a_url_says_where_requests_go)
{
	static const char *const cases[][4] = {
		{"s3://k:s@b/x/y/?region=eu-west-1",
		 "https://b.s3.eu-west-1.amazonaws.com", "/", "x/y/"},
		{"s3://k:s@a.b", "https://s3.us-east-1.amazonaws.com", "/a.b/",
		 ""},
		{"s3://b/x?credentials=/k&endpoint=http://minio:9000/",
		 "http://minio:9000", "/b/", "x/"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(s3_url_fini) struct s3_url u = {0};
		struct err e;

		assert_int_equal(s3_url_parse(slice_str(cases[i][0]), &u, &e),
				 0);
		assert_string_equal(u.origin, cases[i][1]);
		assert_string_equal(u.root, cases[i][2]);
		assert_string_equal(u.prefix, cases[i][3]);
	}
}

static int count(void *n, const struct blob_listed *b, UNUSED struct err *e)
{
	assert_string_equal(b->name, "a");
	assert_int_equal(b->size, 7);
	assert_int_equal(b->written_ns, 2500000000);
	++*(int *)n;
	return 0;
}

/* Collection would delete the chunks of a manifest that a list leaves out. */
TEST(a_page_that_may_be_incomplete_is_an_error)
{
	static const struct {
		const char *xml, *token; /* NULL if it is refused */
	} cases[] = {
		{PAGE("false", ENTRY("p/a") ENTRY("p/b/c")), ""},
		{PAGE("true",
		      "<NextContinuationToken>x&amp;y</NextContinuationToken>" ENTRY(
			      "p/a")),
		 "x&y"},
		{PAGE("true", ENTRY("p/a"))},
		{PAGE("", ENTRY("p/a"))},
		{PAGE("false", ENTRY("q/a"))},
		{PAGE("false", "<Contents><Key>p/a</Key>")},
		{"<ListBucketResult><IsTruncated>false</IsTruncated>" ENTRY(
			"p/a")},
		{"<html>Sign in</html>"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(buf_fini) struct buf token = buf_new(KIB);
		struct err e;
		int n = 0,
		    result = s3_read_page(slice_str(cases[i].xml), S("p/"),
					  count, &n, &token, &e);

		assert_int_equal(result, cases[i].token != NULL ? 0 : -1);
		if (result == 0) {
			assert_int_equal(n, 1);
			assert_true(slice_eq(buf_slice(&token),
					     slice_str(cases[i].token)));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_url_says_where_requests_go),
		cmocka_unit_test(a_page_that_may_be_incomplete_is_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
