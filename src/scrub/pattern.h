/*
 * One spelling of a secret, ready to be compared with text. The guest may have
 * chosen that text, sees how it is cut and may be timing us, so neither an
 * answer nor the time that it takes tells how much of a guess was right, beyond
 * the first three bytes.
 */
#pragma once

#include "scrub/spelling.h"

struct pattern {
	struct spelling sp;
	/*
	 * So many bytes settle a match. It is the same for every spelling of a
	 * secret, because their lengths tell what characters it has.
	 */
	size_t reach;
	struct pattern *sibling; /* of the same secret */
	struct pattern *chain;	 /* in the same slot of the index */
};

/* Whether text starts with the whole pattern. */
bool pattern_matches(const struct pattern *p, struct slice text);

/*
 * Whether text must wait for more: it starts with the pattern's first three
 * bytes, or is a start of those, is shorter than its reach and has no line end.
 */
bool pattern_may_begin(const struct pattern *p, struct slice text);
