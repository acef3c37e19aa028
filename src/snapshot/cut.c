#include "snapshot/cut.h"

#include <errno.h>
#include <unistd.h>

#include "base/mem.h"
#include "snapshot/chunk.h"

#define PAGE (4 * KIB)
#define WINDOW MIB
#define CONTENT_MIN (2 * KIB)
#define CONTENT_BITS 11 /* so that a piece is about a page, on average */

struct cutter {
	int fd;
	enum cut_style style;
	cut_visit *visit;
	void *arg;
	uint64_t gear[256];
	uint8_t window[WINDOW];
};

/* SplitMix64. Other numbers would do, but would share nothing with these. */
static void fill_gear(uint64_t gear[static 256])
{
	for (uint64_t i = 0; i < 256; i++) {
		uint64_t n = (i + 1) * 0x9e3779b97f4a7c15U;

		n = (n ^ n >> 30) * 0xbf58476d1ce4e5b9U;
		n = (n ^ n >> 27) * 0x94d049bb133111ebU;
		gear[i] = n ^ n >> 31;
	}
}

static bool is_zero(struct slice s)
{
	return s.ptr[0] == 0 && memcmp(s.ptr, s.ptr + 1, s.len - 1) == 0;
}

/* The hash is of the last 64 bytes, so cuts fall into step after a shift. */
static struct slice next_piece(const struct cutter *c, struct slice rest)
{
	struct slice page = slice_head(rest, PAGE);
	uint64_t hash = 0;

	if (c->style == CUT_PAGES || is_zero(page))
		return page;
	rest = slice_head(rest, PIECE_MAX);
	for (size_t i = CONTENT_MIN - 64; i < rest.len; i++) {
		hash = (hash << 1) + c->gear[rest.ptr[i]];
		if (hash >> (64 - CONTENT_BITS) == 0 && i >= CONTENT_MIN)
			return slice_head(rest, i + 1);
	}
	return rest;
}

static int cut_extent(struct cutter *c, uint64_t at, uint64_t end,
		      struct err *e)
{
	while (at < end) {
		size_t len = MIN(WINDOW, end - at);
		size_t reserve = at + len < end ? PIECE_MAX : 0;
		ssize_t n = pread(c->fd, c->window, len, (off_t)at);

		if (n < 0)
			return err_sys(e, "read");
		if ((size_t)n < len)
			return err_set(e, ERR_FAILED, "it has shrunk");
		/* The window's end must not decide a cut: that is read again.
		 */
		for (struct slice rest = slice_of(c->window, len);
		     rest.len > reserve;) {
			struct slice piece = next_piece(c, rest);

			if (!is_zero(piece) &&
			    c->visit(c->arg, at, piece, e) < 0)
				return -1;
			at += piece.len;
			rest = slice_skip(rest, piece.len);
		}
	}
	return 0;
}

int cut_file(int fd, uint64_t size, enum cut_style style, cut_visit *visit,
	     void *arg, struct err *e)
{
	AUTO(freep) struct cutter *c = NEW(struct cutter);

	c->fd = fd;
	c->style = style;
	c->visit = visit;
	c->arg = arg;
	fill_gear(c->gear);
	for (uint64_t end = 0; end < size;) {
		off_t data = lseek(fd, (off_t)end, SEEK_DATA);

		if (data < 0 && errno == ENXIO)
			break;

		off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
		if (hole < 0)
			return err_sys(e, "find its data");
		/* A file system's blocks may be smaller than a page. */
		end = MIN(roundup((uint64_t)hole, PAGE), size);
		if (cut_extent(c, (uint64_t)data / PAGE * PAGE, end, e) < 0)
			return -1;
	}
	return 0;
}
