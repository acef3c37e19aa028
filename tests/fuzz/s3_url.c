/* The setting `blobs`, of which nothing may leave its place in a request. */
#include "storage/s3_url.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(s3_url_fini) struct s3_url u = {0};
	struct err e;

	if (s3_url_parse(slice_of(data, size), &u, &e) < 0)
		return 0;

	const char *const parts[] = {u.host, u.root, u.prefix, u.region};
	for (size_t i = 0; i < ARRAY_LEN(parts); i++)
		REQUIRE(strpbrk(parts[i], " \r\n?#@") == NULL);
	REQUIRE((u.key.secret.len > 0) == (u.credentials == NULL));
	return 0;
}
