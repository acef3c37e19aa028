/*
 * Finds secrets, plain or encoded, in what an upstream sends, and masks each
 * with as many asterisks. Distrusts the bytes, and the guest, which can often
 * choose them.
 */
#pragma once

#include "base/arena.h"

struct scrubber;

MUST_CHECK struct scrubber *scrubber_new(void);
/* A new one that looks for all that s looks for now. */
MUST_CHECK struct scrubber *scrubber_copy(const struct scrubber *s);
void scrubber_free(struct scrubber *s);

/*
 * Looks for this secret from now on, in filters that are under way too. Adding
 * one again makes it the newest; past SCRUB_SECRETS_MAX the oldest is dropped.
 */
#define SCRUB_SECRETS_MAX 256
void scrubber_add(struct scrubber *s, struct slice secret);

/*
 * Scrubs a whole text, such as a header's value. If it holds secrets, points
 * *text at a masked copy in the arena. Returns how many it held.
 */
unsigned scrub_text(const struct scrubber *s, struct slice *text,
		    struct arena *arena);
