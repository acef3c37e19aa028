#include "base/reader.h"

struct slice rd_take(struct reader *r, size_t n)
{
	if (r->bad || n > r->rest.len) {
		r->bad = true;
		return (struct slice){0};
	}
	struct slice taken = slice_head(r->rest, n);
	r->rest = slice_skip(r->rest, n);
	return taken;
}

struct slice rd_rest(struct reader *r)
{
	return rd_take(r, r->rest.len);
}

static uint64_t big_endian(struct reader *r, size_t width)
{
	struct slice s = rd_take(r, width);
	uint64_t n = 0;

	for (size_t i = 0; i < s.len; i++)
		n = n << 8 | s.ptr[i];
	return n;
}

uint8_t rd_u8(struct reader *r)
{
	return (uint8_t)big_endian(r, 1);
}

uint16_t rd_be16(struct reader *r)
{
	return (uint16_t)big_endian(r, 2);
}

uint32_t rd_be24(struct reader *r)
{
	return (uint32_t)big_endian(r, 3);
}

uint32_t rd_be32(struct reader *r)
{
	return (uint32_t)big_endian(r, 4);
}

uint64_t rd_be64(struct reader *r)
{
	return big_endian(r, 8);
}

struct slice rd_str8(struct reader *r)
{
	return rd_take(r, rd_u8(r));
}

struct slice rd_str16(struct reader *r)
{
	return rd_take(r, rd_be16(r));
}

struct slice rd_str32(struct reader *r)
{
	return rd_take(r, rd_be32(r));
}
