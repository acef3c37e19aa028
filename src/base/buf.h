/*
 * A byte queue that grows up to a cap. A write that would pass the cap writes
 * nothing and marks the buffer bad, as are all later ones, so a writer checks
 * once, at its end.
 */
#pragma once

#include "base/slice.h"

struct buf {
	uint8_t *mem;
	size_t start, end; /* the content is mem[start..end) */
	size_t size, cap;
	bool bad;      /* sticks until buf_clear() */
	bool wipe;     /* zero the memory before giving it back */
	bool borrowed; /* mem is the caller's */
};

/* Empty buffers; neither allocates yet. The second may hold secrets. */
static inline struct buf buf_new(size_t cap)
{
	return (struct buf){.cap = cap};
}

static inline struct buf buf_new_wiped(size_t cap)
{
	return (struct buf){.cap = cap, .wipe = true};
}

/* A buffer in the caller's memory, which needs no buf_fini(). */
static inline struct buf buf_over(void *mem, size_t size)
{
	return (struct buf){
		.mem = mem, .size = size, .cap = size, .borrowed = true};
}

/* Empties the buffer. buf_fini() also frees its memory; it stays usable. */
void buf_clear(struct buf *b);
void buf_fini(struct buf *b);

static inline size_t buf_len(const struct buf *b)
{
	return b->end - b->start;
}

/* The content, valid until the buffer next changes. */
static inline struct slice buf_slice(const struct buf *b)
{
	if (b->mem == NULL)
		return S("");
	return slice_of(b->mem + b->start, buf_len(b));
}

/* Drops the first n bytes, which must exist. */
void buf_consume(struct buf *b, size_t n);

/*
 * Room for n more bytes, or NULL past the cap. buf_commit() then adds as many
 * of them as were filled.
 */
MUST_CHECK uint8_t *buf_reserve(struct buf *b, size_t n);
void buf_commit(struct buf *b, size_t n);

void buf_put(struct buf *b, struct slice s);
void buf_str(struct buf *b, const char *s);
void buf_printf(struct buf *b, const char *fmt, ...) PRINTF(2, 3);
void buf_decimal(struct buf *b, uint64_t n);

/* Counterparts of base/reader.h. A string too long for its length is bad. */
void buf_u8(struct buf *b, uint8_t n);
void buf_be16(struct buf *b, uint16_t n);
void buf_be32(struct buf *b, uint32_t n);
void buf_be64(struct buf *b, uint64_t n);
void buf_str8(struct buf *b, struct slice s);
void buf_str16(struct buf *b, struct slice s);
void buf_str32(struct buf *b, struct slice s);
