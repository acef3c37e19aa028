/*
 * Follows what a PostgreSQL server sends in a session, in constant memory and
 * with no copy, to tell its framing from the text that may hold a secret. Each
 * column of a row is a text, and so is any other message's body. Distrusts
 * every byte.
 */
#pragma once

#include "base/slice.h"

enum pg_part {
	PG_IN_TYPE,
	PG_IN_LENGTH,
	PG_IN_COLUMN_COUNT,
	PG_IN_COLUMN_LENGTH,
	PG_IN_TEXT,
};

/* Zeroed between messages. */
struct pg_replies {
	enum pg_part part;
	bool is_row;
	uint32_t number;    /* as far as it has been read */
	uint32_t part_left; /* of the number or the text */
	uint32_t body_left; /* after this part */
};

struct pg_piece {
	struct slice bytes;
	bool is_text, ends_text;
};

/* Takes a piece from *in, which is not empty. False if the framing is broken.
 */
MUST_CHECK bool pg_replies_next(struct pg_replies *r, struct slice *in,
				struct pg_piece *out);

static inline bool pg_replies_between(const struct pg_replies *r)
{
	return r->part == PG_IN_TYPE;
}
