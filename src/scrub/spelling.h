/* The ways in which servers commonly write a secret back. */
#pragma once

#include "base/slice.h"

/* Shorter ones occur by chance, and masking them would give them away. */
#define SPELLING_LEN_MIN 4
/* The longest secret, with six bytes for each. Longer ones are cut. */
#define SPELLING_LEN_MAX (96 * KIB)

struct spelling {
	struct slice text; /* never holds a line end */
	bool edge_after; /* the base64 digit after it has bits of the secret */
};

/* Calls visit for each, some more than once. They die when it returns. */
void spellings_visit(struct slice secret,
		     void (*visit)(void *arg, const struct spelling *sp),
		     void *arg);
