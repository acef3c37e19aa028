/* Scrubs a run of messages that arrive in pieces. Distrusts the bytes. */
#pragma once

#include "scrub/search.h"
#include "scrub/spelling.h"

/* The most from one step: a held tail, and as much again to settle it. */
#define STREAM_OUTPUT_MAX (2 * (SPELLING_LEN_MAX + 2))

struct stream {
	const struct scrubber *scrubber;
	struct search search;
	struct buf held; /* unmasked bytes that may begin a secret */
	size_t spent;	 /* of those, given out by the last call */
};

/* Allocates nothing until something is held back or masked. */
void stream_init(struct stream *st, const struct scrubber *s);
void stream_fini(struct stream *st);

/*
 * Takes bytes from *in and returns those that may go out, perhaps none, valid
 * until the next call. Call it until *in is empty. If last, the message ends
 * with *in, and nothing is held once that is empty.
 */
struct slice stream_step(struct stream *st, struct slice *in, bool last);

static inline size_t stream_held(const struct stream *st)
{
	return buf_len(&st->held) - st->spent;
}
