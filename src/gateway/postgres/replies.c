#include "gateway/postgres/replies.h"

#include "gateway/postgres/message.h"

#define COUNT_LEN 2
#define NULL_COLUMN UINT32_MAX

static bool expect(struct pg_replies *r, enum pg_part part, uint32_t len)
{
	if (len > r->body_left)
		return false;
	r->part = part;
	r->number = 0;
	r->part_left = len;
	r->body_left -= len;
	return true;
}

static bool expect_column_or_end(struct pg_replies *r)
{
	if (r->body_left > 0)
		return expect(r, PG_IN_COLUMN_LENGTH, PG_LENGTH_LEN);
	*r = (struct pg_replies){0};
	return true;
}

static bool expect_text(struct pg_replies *r, uint32_t len)
{
	return len > 0 ? expect(r, PG_IN_TEXT, len) : expect_column_or_end(r);
}

static bool end_part(struct pg_replies *r)
{
	switch (r->part) {
	case PG_IN_TYPE:
		r->is_row = r->number == PG_DATA_ROW;
		r->body_left = PG_LENGTH_LEN;
		return expect(r, PG_IN_LENGTH, PG_LENGTH_LEN);
	case PG_IN_LENGTH:
		if (r->number < PG_LENGTH_LEN || r->number > INT32_MAX)
			return false;
		r->body_left = r->number - PG_LENGTH_LEN;
		return r->is_row ? expect(r, PG_IN_COLUMN_COUNT, COUNT_LEN)
				 : expect_text(r, r->body_left);
	case PG_IN_COLUMN_LENGTH:
		return expect_text(r, r->number == NULL_COLUMN ? 0 : r->number);
	default:
		return expect_column_or_end(r);
	}
}

bool pg_replies_next(struct pg_replies *r, struct slice *in,
		     struct pg_piece *out)
{
	struct slice start = *in;

	*out = (struct pg_piece){.is_text = r->part == PG_IN_TEXT};
	if (out->is_text) {
		out->bytes = slice_head(*in, r->part_left);
		*in = slice_skip(*in, out->bytes.len);
		r->part_left -= (uint32_t)out->bytes.len;
		out->ends_text = r->part_left == 0;
		return !out->ends_text || end_part(r);
	}
	while (in->len > 0 && r->part != PG_IN_TEXT) {
		r->number = r->number << 8 | in->ptr[0];
		*in = slice_skip(*in, 1);
		if ((r->part == PG_IN_TYPE || --r->part_left == 0) &&
		    !end_part(r))
			return false;
	}
	out->bytes = slice_head(start, start.len - in->len);
	return true;
}
