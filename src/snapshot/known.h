/* The pieces that a save need not store again, by address. Zero it first. */
#pragma once

#include "snapshot/chunk.h"

#define KNOWN_MAX (1U << 27) /* half a TiB of pages */

struct known_piece {
	struct address address;
	uint32_t chunk;
	uint16_t number;
	bool used; /* the slot is */
};

struct known {
	struct known_piece *slots;
	size_t size, count;
};

void known_fini(struct known *k);

/* NULL if there is none. Valid until the next known_add(). */
const struct known_piece *known_find(const struct known *k,
				     const struct address *a);
/* Does nothing if it is known already, or KNOWN_MAX others are. */
void known_add(struct known *k, const struct address *a, size_t chunk,
	       size_t number);
