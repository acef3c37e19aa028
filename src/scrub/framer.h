/*
 * Follows the messages of a decoded body and scrubs their payloads, so that
 * nothing is held back past the end of one. Distrusts every byte.
 */
#pragma once

#include "scrub/filter.h"
#include "scrub/stream.h"

#define FRAME_HEAD_MAX 10

struct framer {
	enum filter_framing framing;
	struct stream data;
	struct stream control; /* for frames that may interrupt a message */

	uint8_t head[FRAME_HEAD_MAX]; /* being read, and then being sent */
	size_t head_len;
	struct stream *payload; /* NULL between frames */
	uint64_t left;		/* of the payload */

	/* WebSocket only. */
	bool in_message;     /* a fragment has come, and not the final one */
	bool refragment;     /* this frame is such a fragment */
	uint8_t next_opcode; /* of the next data frame that we send */
	struct buf fragment; /* the last one that we sent */
};

void framer_init(struct framer *fr, const struct scrubber *s,
		 enum filter_framing framing);
void framer_fini(struct framer *fr);

/* Whether the next step has output even with no input. */
static inline bool framer_pending(const struct framer *fr)
{
	return fr->payload != NULL && fr->left == 0;
}

/*
 * Takes bytes from *in and sets *out, perhaps to nothing, valid until the next
 * call.
 */
MUST_CHECK int framer_step(struct framer *fr, struct slice *in,
			   struct slice *out, struct err *e);

/* Sets *out to the last bytes, or fails if the body may not end here. */
MUST_CHECK int framer_finish(struct framer *fr, struct slice *out,
			     struct err *e);
