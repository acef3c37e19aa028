#include "workspace/ledger.h"

#include <inttypes.h>
#include <search.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/reader.h"

#define LEDGER_MAX (1024 * MIB)

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct ledger_line *)a)->path,
		      ((const struct ledger_line *)b)->path);
}

struct ledger_line *ledger_find(struct ledger *l, const char *path)
{
	struct ledger_line **found =
		tfind(&(struct ledger_line){path}, &l->tree, by_path);

	if (found != NULL)
		return *found;

	struct ledger_line *line = arena_alloc(&l->arena, 1, sizeof(*line));
	line->path = arena_str(&l->arena, slice_str(path));
	line->older = l->newest;
	REQUIRE(tsearch(line, &l->tree, by_path) != NULL);
	return l->newest = line;
}

struct ledger_line *ledger_find_twin(struct ledger *l, const struct stat *st)
{
	AUTO(freep) char *path = xasprintf("/%" PRIu64, (uint64_t)st->st_ino);

	return ledger_find(l, path);
}

int ledger_load(struct ledger *l, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(LEDGER_MAX);
	size_t whole = 0;

	if (fd_read_all(l->fd, &bytes, e) < 0)
		return err_wrap(e, "read the ledger");
	for (struct reader in = rd_new(buf_slice(&bytes)); rd_more(&in);) {
		AUTO(freep) char *path = slice_dup(rd_str32(&in));
		uint8_t flags = rd_u8(&in);
		uint64_t digest = rd_be64(&in);
		uint64_t inode = rd_be64(&in);
		uint64_t ctime_ns = rd_be64(&in);

		if (in.bad)
			break;

		struct ledger_line *line = ledger_find(l, path);
		*line = (struct ledger_line){line->path, flags,
					     digest,	 inode,
					     ctime_ns,	 .older = line->older};
		whole = buf_len(&bytes) - in.rest.len;
	}
	if (whole < buf_len(&bytes) && ftruncate(l->fd, (off_t)whole) < 0)
		return err_sys(e, "mend the ledger");
	return 0;
}

static void keep(UNUSED void *line)
{
}

void ledger_fini(struct ledger *l)
{
	tdestroy(TAKE(l->tree), keep);
	arena_fini(&l->arena);
}

uint64_t ledger_ctime(const struct stat *st)
{
	return (uint64_t)st->st_ctim.tv_sec * 1000000000 +
	       (uint64_t)st->st_ctim.tv_nsec;
}

int ledger_note(struct ledger *l, struct ledger_line *line, unsigned flags,
		uint64_t digest, const struct stat *st, struct err *e)
{
	AUTO(buf_fini) struct buf bytes = buf_new(LEDGER_MAX);

	line->flags = (uint8_t)flags;
	line->digest = digest;
	line->inode = st != NULL ? st->st_ino : 0;
	line->ctime_ns = st != NULL ? ledger_ctime(st) : 0;
	buf_str32(&bytes, slice_str(line->path));
	buf_u8(&bytes, line->flags);
	buf_be64(&bytes, line->digest);
	buf_be64(&bytes, line->inode);
	buf_be64(&bytes, line->ctime_ns);
	if (fd_write_all(l->fd, buf_slice(&bytes), e) < 0)
		return err_wrap(e, "write the ledger");
	return 0;
}

bool ledger_vouches(const struct ledger_line *line, const struct stat *st)
{
	return line->flags & LEDGER_OURS && line->inode == st->st_ino &&
	       line->ctime_ns == ledger_ctime(st);
}
