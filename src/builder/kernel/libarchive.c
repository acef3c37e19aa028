#include "builder/kernel/libarchive.h"

#include <archive.h>

struct archive *archive_reader(void)
{
	struct archive *a = archive_read_new();

	REQUIRE(a != NULL);
	archive_read_support_filter_gzip(a);
	archive_read_support_filter_lz4(a);
	archive_read_support_filter_xz(a);
	archive_read_support_filter_zstd(a);
	return a;
}

void archive_freep(struct archive **a)
{
	archive_free(TAKE(*a));
}

int archive_read_member(struct archive *a, struct buf *out, struct err *e)
{
	uint8_t block[64 * KIB];
	la_ssize_t n;

	while ((n = archive_read_data(a, block, sizeof(block))) > 0) {
		buf_put(out, slice_of(block, (size_t)n));
		if (out->bad)
			return err_set(e, ERR_LIMIT,
				       "a file unpacks to more than %zu MiB",
				       out->cap / MIB);
	}
	return n < 0 ? archive_failed(a, e) : 0;
}

int archive_failed(struct archive *a, struct err *e)
{
	const char *why = archive_error_string(a);

	return err_set(e, ERR_INVALID, "%s", why != NULL ? why : "damaged");
}
