#include "base/buf.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/mem.h"

#define BUF_FIRST_SIZE 512

void buf_clear(struct buf *b)
{
	if (b->wipe && b->end > 0)
		explicit_bzero(b->mem, b->end);
	b->start = b->end = 0;
	b->bad = false;
}

void buf_fini(struct buf *b)
{
	buf_clear(b);
	if (!b->borrowed) {
		free(TAKE(b->mem));
		b->size = 0;
	}
}

void buf_consume(struct buf *b, size_t n)
{
	REQUIRE(n <= buf_len(b));
	if (b->wipe && n > 0)
		explicit_bzero(b->mem + b->start, n);
	b->start += n;
	if (b->start == b->end)
		b->start = b->end = 0;
}

/* Moves the content to the front of mem, which may be where it already is. */
static void move_to(struct buf *b, uint8_t *mem)
{
	size_t len = buf_len(b);
	size_t kept = mem == b->mem ? len : 0;

	if (len > 0)
		memmove(mem, b->mem + b->start, len);
	if (b->wipe && b->end > kept)
		explicit_bzero(b->mem + kept, b->end - kept);
	if (mem != b->mem)
		free(b->mem);
	b->mem = mem;
	b->start = 0;
	b->end = len;
}

uint8_t *buf_reserve(struct buf *b, size_t n)
{
	if (b->bad || n > b->cap - buf_len(b)) {
		b->bad = true;
		return NULL;
	}
	size_t need = buf_len(b) + n;

	if (b->mem == NULL || need > b->size) {
		b->size = MAX(need, MAX(2 * b->size, BUF_FIRST_SIZE));
		b->size = MIN(b->size, b->cap);
		move_to(b, xmalloc(b->size));
	} else if (n > b->size - b->end) {
		move_to(b, b->mem);
	}
	return b->mem + b->end;
}

void buf_commit(struct buf *b, size_t n)
{
	REQUIRE(n <= b->size - b->end);
	b->end += n;
}

void buf_put(struct buf *b, struct slice s)
{
	uint8_t *room = s.len > 0 ? buf_reserve(b, s.len) : NULL;

	if (room != NULL) {
		memcpy(room, s.ptr, s.len);
		b->end += s.len;
	}
}

void buf_str(struct buf *b, const char *s)
{
	buf_put(b, slice_str(s));
}

void buf_printf(struct buf *b, const char *fmt, ...)
{
	va_list ap;

	va_start(ap, fmt);
	int len = vsnprintf(NULL, 0, fmt, ap);
	va_end(ap);

	uint8_t *room = buf_reserve(b, len < 0 ? SIZE_MAX : (size_t)len + 1);
	if (room == NULL)
		return;
	va_start(ap, fmt);
	vsnprintf((char *)room, (size_t)len + 1, fmt, ap);
	va_end(ap);
	b->end += (size_t)len;
}

void buf_decimal(struct buf *b, uint64_t n)
{
	uint8_t digits[20];
	size_t first = sizeof(digits);

	do {
		digits[--first] = (uint8_t)('0' + n % 10);
		n /= 10;
	} while (n > 0);
	buf_put(b, slice_of(digits + first, sizeof(digits) - first));
}

static void big_endian(struct buf *b, uint64_t n, size_t width)
{
	uint8_t *room = buf_reserve(b, width);

	if (room == NULL)
		return;
	for (size_t i = width; i > 0; i--, n >>= 8)
		room[i - 1] = (uint8_t)n;
	b->end += width;
	if (n != 0)
		b->bad = true;
}

void buf_u8(struct buf *b, uint8_t n)
{
	big_endian(b, n, 1);
}

void buf_be16(struct buf *b, uint16_t n)
{
	big_endian(b, n, 2);
}

void buf_be32(struct buf *b, uint32_t n)
{
	big_endian(b, n, 4);
}

void buf_be64(struct buf *b, uint64_t n)
{
	big_endian(b, n, 8);
}

void buf_str8(struct buf *b, struct slice s)
{
	big_endian(b, s.len, 1);
	buf_put(b, s);
}

void buf_str16(struct buf *b, struct slice s)
{
	big_endian(b, s.len, 2);
	buf_put(b, s);
}

void buf_str32(struct buf *b, struct slice s)
{
	big_endian(b, s.len, 4);
	buf_put(b, s);
}
