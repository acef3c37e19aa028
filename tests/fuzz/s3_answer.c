/* An S3 server's answer, as a page of a list and as an error. */
#include "fuzz/fuzz.h"
#include "storage/s3_xml.h"

static int on_listed(UNUSED void *arg, const struct blob_listed *b,
		     UNUSED struct err *e)
{
	REQUIRE(b->name[0] != '\0' && b->name[0] != '.' &&
		strchr(b->name, '/') == NULL);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf token = buf_new(256);
	struct slice xml = slice_of(data, size);
	struct err e;

	REQUIRE(!slice_has(s3_error_code(xml), ' '));
	if (s3_read_page(xml, S("p/"), on_listed, NULL, &token, &e) == 0)
		REQUIRE(buf_len(&token) > 0 ||
			slice_holds(xml, S("<IsTruncated>false<")));
	return 0;
}
