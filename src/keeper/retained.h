/*
 * A command's output: numbered chunks, of which the oldest are let go, and the
 * place of the one reader that there may be. The owner decides how much stays.
 */
#pragma once

#include <sys/queue.h>

#include "wire/guest.h"

struct retained {
	TAILQ_HEAD(retained_blocks, retained_block) blocks;
	size_t size;	     /* in bytes of memory, roughly */
	uint64_t first, end; /* the oldest seq that is kept, and the next */

	uint64_t cursor; /* the reader's next seq; 0 if there is no reader */
	struct retained_block *at; /* where that was last looked for, or NULL */
	size_t offset;
};

struct retained_chunk {
	enum guest_stream stream;
	uint64_t seq;
	struct slice data; /* valid until the output next changes */
};

/* To free it, remove the reader and trim it to nothing. */
void retained_init(struct retained *r);

/* data is at most GUEST_CHUNK_MAX. */
void retained_add(struct retained *r, enum guest_stream stream,
		  struct slice data);
/* Lets go of the oldest while over keep bytes stay, but of nothing unread. */
void retained_trim(struct retained *r, size_t keep);

/* All but the reader. Restoring needs an empty one, and may mark `in` bad. */
void retained_save(const struct retained *r, struct buf *out);
void retained_restore(struct retained *r, struct reader *in);

/* Puts the reader at a seq from first to end, or with 0 removes it. */
void retained_seek(struct retained *r, uint64_t seq);
/* False if the reader has had everything. */
MUST_CHECK bool retained_next(struct retained *r, struct retained_chunk *out);
