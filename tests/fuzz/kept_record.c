/* What is recorded of a kept sandbox. */
#include "fuzz/fuzz.h"
#include "sandbox/kept.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct kept_record r;
	struct err e;

	if (kept_parse(slice_of(data, size), &r, &e) == 0)
		REQUIRE(strlen(r.runtime) + strlen(r.template) +
				strlen(r.digest) <
			size);
	return 0;
}
