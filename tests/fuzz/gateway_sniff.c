/* A client's first bytes, whose verdict must not depend on how they are cut. */
#include "fuzz/fuzz.h"
#include "gateway/sniff.h"

#define CUTS 16

static void check(struct slice bytes, bool expect_others)
{
	struct greeting whole, part;
	bool decided = sniff(bytes, expect_others, &whole);

	for (size_t i = 1; i < CUTS; i++) {
		if (!sniff(slice_head(bytes, bytes.len * i / CUTS),
			   expect_others, &part))
			continue;
		REQUIRE(decided && part.protocol == whole.protocol);
		REQUIRE(part.has_name == whole.has_name);
		REQUIRE(!part.has_name || host_eq(&part.name, &whole.name));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check(slice_of(data, size), false);
	check(slice_of(data, size), true);
	return 0;
}
