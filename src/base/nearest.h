/* "Did you mean": which of some known words a mistyped one is nearest to. */
#pragma once

#include "base/slice.h"

struct nearest {
	struct slice typed;
	const char *best; /* NULL until a word comes near enough */
	size_t distance;
};

static inline struct nearest nearest_to(struct slice typed)
{
	return (struct nearest){.typed = typed};
}

void nearest_offer(struct nearest *n, const char *word);
/* The same, but if word is the nearest, best is set to label. */
void nearest_offer_as(struct nearest *n, struct slice word, const char *label);
