#include "workspace/held.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"
#include "workspace/glob.h"
#include "workspace/stream.h"

#define PIECE (64 * KIB)

static int print_line(const struct entry *n, const char *path, struct err *e)
{
	AUTO(buf_fini) struct buf line = buf_new(MIB);

	if (n->kind == ITEM_FILE)
		buf_printf(&line, "file %03o %10" PRIu64 "  ", n->st.st_mode,
			   (uint64_t)n->st.st_size);
	else
		buf_printf(&line, "%-21s",
			   n->kind == ITEM_SYMLINK ? "link" : "deleted");
	text_printable(&line, slice_str(path));
	if (n->kind == ITEM_SYMLINK) {
		buf_str(&line, " -> ");
		text_printable(&line, slice_str(n->target));
	}
	buf_u8(&line, '\n');
	return fd_write_all(STDOUT_FILENO, buf_slice(&line), e);
}

static void put_printable(struct buf *out, struct slice text)
{
	for (size_t start = 0, i = 0; i <= text.len; i++) {
		if (i < text.len && text.ptr[i] != '\n' && text.ptr[i] != '\t')
			continue;
		text_printable(out, slice_of(text.ptr + start, i - start));
		if (i < text.len)
			buf_u8(out, text.ptr[i]);
		start = i + 1;
	}
}

static int print_content(int fd, bool for_terminal, struct err *e)
{
	AUTO(freep) uint8_t *room = xmalloc(PIECE);
	AUTO(buf_fini) struct buf safe = buf_new(4 * PIECE);
	ssize_t len;

	for (off_t at = 0; (len = pread(fd, room, PIECE, at)) > 0; at += len) {
		struct slice piece = slice_of(room, (size_t)len);

		buf_clear(&safe);
		if (for_terminal) {
			put_printable(&safe, piece);
			piece = buf_slice(&safe);
		}
		if (fd_write_all(STDOUT_FILENO, piece, e) < 0)
			return -1;
	}
	return len < 0 ? err_sys(e, "read it") : 0;
}

int held_show(int archive, int scratch, const char *path, bool for_terminal,
	      struct err *e)
{
	AUTO(stream_fini) struct stream in = stream_new(archive, scratch);
	AUTO(freep) struct entry *n = NEW(struct entry);
	AUTO(freep) char *folder = xstrdup("");

	if (stream_next(&in, n, e) < 0)
		return -1;
	while (in.depth > 0) {
		if (stream_next(&in, n, e) < 0)
			return -1;

		AUTO(freep) char *full = relative_join(folder, n->name);
		if (n->kind == ITEM_END) {
			char *slash = strrchr(folder, '/');

			*(slash != NULL ? slash : folder) = '\0';
		} else if (n->kind == ITEM_FOLDER) {
			free(folder);
			folder = TAKE(full);
		} else if (path == NULL) {
			if (print_line(n, full, e) < 0)
				return -1;
		} else if (n->kind == ITEM_FILE && strcmp(full, path) == 0) {
			return print_content(scratch, for_terminal, e);
		}
	}
	return path == NULL ? 0
			    : err_set(e, ERR_NOT_FOUND,
				      "no file %s was held back", path);
}
