/*
 * A cursor over untrusted bytes. Reading past the end yields zeroes and empty
 * slices and marks the reader bad, so a parser checks once, at its end.
 */
#pragma once

#include "base/slice.h"

struct reader {
	struct slice rest;
	bool bad; /* sticks */
};

static inline struct reader rd_new(struct slice s)
{
	return (struct reader){.rest = s};
}

struct slice rd_take(struct reader *r, size_t n);
struct slice rd_rest(struct reader *r);

uint8_t rd_u8(struct reader *r);
uint16_t rd_be16(struct reader *r);
uint32_t rd_be24(struct reader *r);
uint32_t rd_be32(struct reader *r);
uint64_t rd_be64(struct reader *r);

/* Bytes after a length of 8, 16 or 32 bits. */
struct slice rd_str8(struct reader *r);
struct slice rd_str16(struct reader *r);
struct slice rd_str32(struct reader *r);

/* Whether there is more to read, and nothing has failed. */
static inline bool rd_more(const struct reader *r)
{
	return !r->bad && r->rest.len > 0;
}

/* Whether everything was read, and nothing has failed. */
MUST_CHECK static inline bool rd_done(const struct reader *r)
{
	return !r->bad && r->rest.len == 0;
}
