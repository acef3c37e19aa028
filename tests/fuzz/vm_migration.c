/* Any bytes as QEMU's state: no page lies outside the memory. */
#include "fuzz/fuzz.h"
#include "runtime/vm/migration.h"

#define RAM (4 * MIGRATION_PAGE)

static int on_page(UNUSED struct migration *m, uint64_t offset,
		   struct slice page, UNUSED struct err *e)
{
	REQUIRE(page.len == MIGRATION_PAGE && offset <= RAM - page.len);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf in = buf_new(size + 1);
	AUTO(buf_fini) struct buf rest = buf_new(64 * KIB);
	struct migration m = {RAM, &rest, on_page};
	struct err e;

	buf_put(&in, slice_of(data, size));
	if (migration_take(&m, &in, &e) == 0)
		REQUIRE(buf_len(&in) < MIGRATION_ITEM_MAX &&
			buf_len(&in) + buf_len(&rest) <= size);
	return 0;
}
