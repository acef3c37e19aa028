/*
 * One spelling of a secret, ready to be compared with text. The guest may have
 * chosen that text and may be timing us, so neither an answer nor the time that
 * it takes tells how much of a guess was right, beyond the first three bytes.
 */
#pragma once

#include "base/arena.h"
#include "scrub/spelling.h"

struct pattern {
	struct spelling sp;
	struct pattern *sibling; /* of the same secret */
	struct pattern *chain;	 /* in the same slot of the index */
	uint8_t alphabet[256 / 8];
	/* For long patterns: how far each suffix agrees with the start. */
	uint32_t *overlaps;

	/* What is known of the current text, so that no byte is read twice. */
	struct pattern_memo {
		uint64_t text_id;
		size_t from, to; /* text[from..to) is a start of the pattern */
		size_t run_length; /* of plausible bytes at the text's end */
		bool run_known;
	} memo;
};

/* Copies the spelling. The pattern lives and is wiped with the arena. */
MUST_CHECK struct pattern *pattern_new(struct arena *a,
				       const struct spelling *sp);

/* Says which text the next calls are about. Their offsets must not decrease. */
static inline void pattern_focus(struct pattern *p, uint64_t text_id)
{
	if (p->memo.text_id != text_id)
		p->memo = (struct pattern_memo){.text_id = text_id};
}

/* Whether the whole pattern stands at text[at]. */
bool pattern_matches(struct pattern *p, struct slice text, size_t at);

/*
 * Whether text[at..] must wait for more: it is shorter than the pattern, begins
 * like it, and goes on with token characters or others that the pattern uses.
 */
bool pattern_may_begin(struct pattern *p, struct slice text, size_t at);
