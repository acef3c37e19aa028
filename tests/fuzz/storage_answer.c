/* What a vault hears from an airlock-store: rows, and notices. */
#include "fuzz/fuzz.h"
#include "store/helper.h"
#include "store/shared.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_fini) struct arena a = {0};
	struct shared_notice n = shared_notice_parse(slice_of(data, size));
	struct db_row *r = NULL;
	struct err e;

	REQUIRE(n.tenant.len == 0 || (n.name.len > 0 && n.id.len > 0));
	if (helper_read_rows(slice_of(data, size), &a, &r, &e) < 0)
		return 0;
	for (; r != NULL; r = r->next)
		for (size_t i = 0; i < STORAGE_COLUMNS_MAX; i++)
			REQUIRE(slice_str(r->at[i].text).len < size);
	return 0;
}
