/* What the scrubber's tests share: seeded randomness, and driving a filter. */
#pragma once

#include "unit/unit.h"

#include "base/buf.h"
#include "scrub/filter.h"

#define TOKEN "ghp_Canary0123456789abcdefXYZ"
#define STARS "*****************************"

#define BYTES(name) AUTO(buf_fini) struct buf name = buf_new(64 * MIB)
#define SCRUBBER(name, secret)                                                 \
	AUTO(scrubber_freep) struct scrubber *name = scrubber_with(secret)
#define FILTER(name, ...)                                                      \
	AUTO(filter_freep) struct filter *name = filter_new(__VA_ARGS__)

static inline void scrubber_freep(struct scrubber **s)
{
	scrubber_free(*s);
}

static inline void filter_freep(struct filter **f)
{
	filter_free(*f);
}

static inline struct scrubber *scrubber_with(struct slice secret)
{
	struct scrubber *s = scrubber_new();

	scrubber_add(s, secret);
	return s;
}

/* A number below limit, from SplitMix64. */
static inline size_t below(uint64_t *seed, size_t limit)
{
	uint64_t z = *seed += UINT64_C(0x9e3779b97f4a7c15);

	z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
	z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
	return (size_t)((z ^ z >> 31) % limit);
}

/* From the alphabet, or of any value if that is empty. */
static inline void put_random(struct buf *out, uint64_t *seed,
			      struct slice alphabet, size_t len)
{
	while (len-- > 0)
		buf_u8(out, alphabet.len > 0
				    ? alphabet.ptr[below(seed, alphabet.len)]
				    : (uint8_t)below(seed, 256));
}

static inline int drain(struct filter *f, struct buf *out, struct err *e)
{
	struct slice piece;
	int status;

	while ((status = filter_next(f, &piece, e)) > 0)
		buf_put(out, piece);
	return status;
}

/* Feeds a copy that dies at once, so that a kept pointer is caught. */
static inline int pour(struct filter *f, struct slice in, struct buf *out,
		       struct err *e)
{
	AUTO(freep) uint8_t *copy = xmalloc(in.len);

	if (in.len > 0)
		memcpy(copy, in.ptr, in.len);
	filter_feed(f, slice_of(copy, in.len));
	return drain(f, out, e);
}

static inline int finish(struct filter *f, struct buf *out, struct err *e)
{
	filter_end(f);
	return drain(f, out, e);
}

/* A whole body: its first bytes, and then the rest in steps. */
static inline int pour_split(struct filter *f, struct slice in, size_t first,
			     size_t step, struct buf *out, struct err *e)
{
	for (size_t len = first; in.len > 0; len = step) {
		if (pour(f, slice_head(in, len), out, e) < 0)
			return -1;
		in = slice_skip(in, len);
	}
	return finish(f, out, e);
}

/* A whole body in random pieces, to a reader that often pauses. */
static inline int pour_randomly(struct filter *f, struct slice in,
				uint64_t *seed, struct buf *out, struct err *e)
{
	size_t most = (size_t)2 << below(seed, 18);

	while (in.len > 0) {
		struct slice piece = slice_head(in, below(seed, most)), got;
		AUTO(freep) char *copy = slice_dup(piece);

		in = slice_skip(in, piece.len);
		filter_feed(f, slice_of(copy, piece.len));
		for (size_t pulls = below(seed, 6); pulls > 0; pulls--) {
			if (filter_next(f, &got, e) < 0)
				return -1;
			buf_put(out, got);
		}
		filter_keep(f);
	}
	return finish(f, out, e);
}

static inline void assert_same(const struct buf *actual, struct slice expected)
{
	assert_int_equal(buf_len(actual), expected.len);
	if (!slice_eq(buf_slice(actual), expected))
		assert_memory_equal(buf_slice(actual).ptr, expected.ptr,
				    expected.len);
}

/* Cut in two at each place, and at last into single bytes. */
static inline void assert_every_split(const struct scrubber *s,
				      enum filter_coding coding,
				      enum filter_framing framing,
				      struct slice in, struct slice expected)
{
	for (size_t at = 0; at <= in.len + 1; at++) {
		FILTER(f, s, coding, framing);
		BYTES(out);
		struct err e;

		if ((at <= in.len ? pour_split(f, in, at, in.len, &out, &e)
				  : pour_split(f, in, 1, 1, &out, &e)) < 0)
			fail_msg("split at %zu: %s", at, e.text);
		assert_same(&out, expected);
	}
}
