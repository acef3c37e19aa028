/*
 * Writing and reading wire/archive.h, an entry at a time. Only folders, files,
 * symbolic links and removals occur. The reader distrusts every byte.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "base/err.h"
#include "wire/archive.h"

/* Writing. A failure sticks, and writer_flush() reports it. */

struct writer {
	int fd;
	struct buf batch;
	bool begun, failed;
	struct err error;
};

/* Writes nothing, not even the header, before the first item. */
struct writer writer_new(int fd);
void writer_fini(struct writer *w);
MUST_CHECK int writer_flush(struct writer *w, struct err *e);

/* Each of these three needs a writer_end(). */
void writer_folder(struct writer *w, const char *name, bool opaque);
void writer_file(struct writer *w, const char *name, uint64_t size);
void writer_link(struct writer *w, const char *name, struct slice target);
void writer_end(struct writer *w, const struct stat *st);
void writer_removed(struct writer *w, const char *name);

void writer_data(struct writer *w, uint64_t at, struct slice data);
/* All that a file holds below `size`, but for its holes. */
MUST_CHECK int writer_data_of(struct writer *w, int fd, off_t size,
			      struct err *e);

/* Reading */

struct entry {
	enum archive_item kind; /* ITEM_END is a folder's */
	char name[NAME_MAX + 1];
	char target[PATH_MAX];
	bool opaque;
	struct stat st;	 /* mode, owner, time and size; a folder's at its end */
	uint64_t digest; /* tells versions apart, unless they are made not to */
};

struct stream {
	int fd;
	int scratch; /* has the content of the file that was read last */
	struct buf unread;
	size_t taken;
	unsigned depth;
};

/* Borrows both descriptors. */
struct stream stream_new(int fd, int scratch);
void stream_fini(struct stream *s);
/* The first entry is the folder ".", and the last is its end. */
MUST_CHECK int stream_next(struct stream *s, struct entry *out, struct err *e);

/* Writes a file, link or removal that was read; a file's bytes are in
 * `content`. */
MUST_CHECK int writer_leaf(struct writer *w, const struct entry *n, int content,
			   struct err *e);
