/* Any bytes as the plan of a build, and as a manifest. */
#include "image/plan.h"

#include "fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf again = buf_new(PLAN_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	static struct plan plan;
	struct manifest m;
	struct err e;

	if (plan_decode(slice_of(data, size), &arena, &plan, &e) == 0) {
		size_t nsteps = plan.nsteps;

		plan_encode(&plan, &again);
		REQUIRE(plan_decode(buf_slice(&again), &arena, &plan, &e) < 0 ||
			plan.nsteps == nsteps);
	}
	buf_clear(&again);
	if (manifest_parse(slice_of(data, size), &arena, &m, &e) == 0 &&
	    manifest_write(&m, &again, &e) == 0)
		REQUIRE(manifest_parse(buf_slice(&again), &arena, &m, &e) == 0);
	return 0;
}
