/*
 * One entry of an archive, as the jailed unpacker reports it and as an unpacked
 * layer lists it. The unpacker may have been taken over by what it read.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/err.h"
#include "base/reader.h"

#define ENTRY_ENCODED_MAX (2 * PATH_MAX + 64)

enum entry_kind {
	ENTRY_END,
	ENTRY_FAILURE, /* `link` says why */
	ENTRY_FILE,
	ENTRY_FOLDER,
	ENTRY_SYMLINK,
	ENTRY_HARDLINK,
	ENTRY_FIFO,
	ENTRY_CHARACTER_DEVICE,
	ENTRY_OTHER,
};

struct tar_entry {
	enum entry_kind kind;
	struct slice path, link;
	uint16_t mode; /* with no type */
	uint32_t uid, gid;
	uint32_t mtime;
	uint32_t major, minor;
	uint64_t size; /* of a file; else 0 */
};

/* Each goes after its length, in 16 bits. The slices point into the input. */
void entry_write(struct buf *out, const struct tar_entry *entry);
MUST_CHECK bool entry_parse(struct slice encoded, struct tar_entry *out);

/*
 * Refuses what no template may hold, whatever else it holds. Returns 1 for an
 * entry to keep, and 0 for one of the devices that every sandbox is given.
 */
MUST_CHECK int entry_check(const struct tar_entry *entry, struct err *e);

/* The next part of a path that is not empty or "."; empty at the end. */
struct slice path_next(struct slice *rest);
/* Cuts off the last such part, and returns it. */
struct slice path_last(struct slice *path);
/* Whether two paths have the same such parts. */
bool path_same(struct slice a, struct slice b);
