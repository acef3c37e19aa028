/* Any bytes as a stamp: one that is accepted can be written and read again. */
#include "fuzz/fuzz.h"
#include "runtime/vm/stamp.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf text = buf_new(STAMP_MAX);
	struct stamp first, second;
	struct err e;

	if (stamp_parse(slice_of(data, size), &first, &e) < 0)
		return 0;
	stamp_put(&text, &first);
	REQUIRE(stamp_parse(buf_slice(&text), &second, &e) == 0);
	REQUIRE(stamp_check(&first, &second, true, &e) == 0);
	return 0;
}
