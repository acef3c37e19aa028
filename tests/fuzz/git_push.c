/*
 * The body of a git push, after a byte that says whether it is gzip. However it
 * is split, it has the same updates, and each names a ref that git would take.
 */
#include "fuzz/fuzz.h"
#include "gateway/push_reader.h"

/* Whether the commands were read to their end. */
static bool read_in_steps(struct push_reader *r, struct slice body, size_t step)
{
	struct err e;

	for (; body.len > 0; body = slice_skip(body, step))
		if (push_reader_feed(r, slice_head(body, step), &e) < 0)
			return false;
	return r->phase == PUSH_READ;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(push_reader_fini) struct push_reader whole = {0};
	AUTO(push_reader_fini) struct push_reader split = {0};
	struct slice body = slice_skip(slice_of(data, size), 1);
	bool gzip = size > 0 && data[0] == 'z';
	struct push_update u;

	push_reader_init(&whole, gzip);
	push_reader_init(&split, gzip);

	bool is_read = read_in_steps(&whole, body, size);

	/* Damage to gzip may be seen before what precedes it is handed over. */
	REQUIRE(read_in_steps(&split, body, 1) == is_read || gzip);
	if (!is_read || split.phase != PUSH_READ)
		return 0;
	REQUIRE(slice_eq(buf_slice(&whole.updates), buf_slice(&split.updates)));
	REQUIRE(whole.has_options == split.has_options);
	for (size_t at = 0; push_reader_next(&whole, &at, &u);)
		REQUIRE(push_ref_is_valid(u.ref) &&
			(gzip || slice_holds(body, u.ref)));
	return 0;
}
