#include "gateway/budget.h"

#include <malloc.h>

/* The allocator counts the libraries' memory too, but asking it takes time. */
#define MEASURE_EVERY (32 * MIB)

int budget_charge(struct budget *b, size_t bytes, struct refusal *why)
{
	b->unmeasured += bytes;
	if (b->unmeasured >= MEASURE_EVERY || b->spent) {
		struct mallinfo2 heap = mallinfo2();

		b->unmeasured = 0;
		b->spent = heap.uordblks + heap.hblkhd > BUDGET_MAX;
	}
	if (b->spent)
		return refusal_set(why, 503,
				   "over %zu MiB are waiting to be read",
				   BUDGET_MAX / MIB);
	return 0;
}
