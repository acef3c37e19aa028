#include "scrub/stream.h"

void stream_init(struct stream *st, const struct scrubber *s)
{
	*st = (struct stream){
		.scrubber = s,
		.search.copy = buf_new_wiped(STREAM_OUTPUT_MAX),
		.held = buf_new_wiped(STREAM_OUTPUT_MAX),
	};
}

void stream_fini(struct stream *st)
{
	buf_fini(&st->search.copy);
	buf_fini(&st->held);
}

static struct slice step_in_place(struct stream *st, struct slice *in,
				  bool last)
{
	struct slice piece = slice_head(*in, STREAM_OUTPUT_MAX);
	struct slice out = search_piece(st->scrubber, &st->search, piece,
					last && piece.len == in->len);

	buf_put(&st->held, slice_skip(piece, out.len));
	*in = slice_skip(*in, piece.len);
	return out;
}

/* Copies only as much as settles the held bytes; the rest can go in place. */
static struct slice step_joined(struct stream *st, struct slice *in, bool last)
{
	size_t held = buf_len(&st->held);
	struct slice piece = slice_head(*in, search_reach(st->scrubber) + 1);
	bool more = piece.len < in->len;

	buf_put(&st->held, piece);
	struct slice out = search_piece(st->scrubber, &st->search,
					buf_slice(&st->held), last && !more);

	if (more && out.len >= held) {
		st->spent = buf_len(&st->held);
		*in = slice_skip(*in, out.len - held);
	} else {
		st->spent = out.len;
		*in = slice_skip(*in, piece.len);
	}
	return out;
}

struct slice stream_step(struct stream *st, struct slice *in, bool last)
{
	buf_consume(&st->held, TAKE_LEAVING(st->spent, 0));

	struct slice out = buf_len(&st->held) > 0 ? step_joined(st, in, last)
						  : step_in_place(st, in, last);
	REQUIRE(!st->held.bad);
	return out;
}
