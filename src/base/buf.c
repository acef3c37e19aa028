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

/* Not realloc(), which would leave the old memory unwiped. */
static void grow(struct buf *b, size_t need)
{
	struct buf old = *b;

	b->size = MIN(MAX(need, MAX(2 * old.size, BUF_FIRST_SIZE)), b->cap);
	b->mem = xmalloc(b->size);
	b->start = 0;
	b->end = buf_len(&old);
	if (old.mem != NULL) {
		memcpy(b->mem, old.mem + old.start, b->end);
		buf_fini(&old);
	}
}

static void move_to_front(struct buf *b)
{
	size_t len = buf_len(b);

	memmove(b->mem, b->mem + b->start, len);
	if (b->wipe)
		explicit_bzero(b->mem + len, b->end - len);
	b->start = 0;
	b->end = len;
}

/* Kept apart, so that the usual case is small enough to be inlined. */
NOINLINE static uint8_t *make_room(struct buf *b, size_t n)
{
	if (b->bad || n > b->cap - buf_len(b)) {
		b->bad = true;
		return NULL;
	}
	size_t need = buf_len(b) + n;

	if (b->mem == NULL || need > b->size)
		grow(b, need);
	else
		move_to_front(b);
	return b->mem + b->end;
}

uint8_t *buf_reserve(struct buf *b, size_t n)
{
	if (b->bad || b->mem == NULL || n > b->size - b->end)
		return make_room(b, n);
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
