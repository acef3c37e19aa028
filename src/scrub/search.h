/* The search behind scrub.h and stream.h. Distrusts the text. */
#pragma once

#include "base/buf.h"
#include "scrub/scrub.h"

/* What a search carries from one piece of a text to the next. */
struct search {
	struct buf copy; /* of the last piece, if it needed masking */
	size_t owed; /* bytes at the start of the next that are to be masked */
	unsigned hits;
};

/*
 * Returns the start of text, masked, up to where a secret may have begun: the
 * next piece must start with the remainder. If last, there is none. The result
 * is part of text or of state->copy, whose cap must allow for text.
 */
struct slice search_piece(const struct scrubber *s, struct search *state,
			  struct slice text, bool last);

/* With so many bytes more, whatever was left over is settled. */
size_t search_reach(const struct scrubber *s);
