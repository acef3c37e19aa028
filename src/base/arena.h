/*
 * Many small allocations with one lifetime, such as a request's or a parsed
 * document's. The owner bounds what it puts in. A zeroed arena is empty.
 */
#pragma once

#include "base/slice.h"

struct arena {
	struct arena_block *newest;
};

/* Zeroed, aligned for any type, and valid until arena_fini(). */
MUST_CHECK void *arena_alloc(struct arena *a, size_t count, size_t size);

/* Copies of s. The second has a NUL added. */
MUST_CHECK struct slice arena_copy(struct arena *a, struct slice s);
MUST_CHECK char *arena_str(struct arena *a, struct slice s);

/* A copy of the one followed by the other. */
MUST_CHECK struct slice arena_join(struct arena *a, struct slice first,
				   struct slice second);

/* Wipes and frees everything. The arena stays usable. */
void arena_fini(struct arena *a);
