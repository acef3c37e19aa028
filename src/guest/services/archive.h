/*
 * The archive of a namespace sandbox's files: what differs from its template.
 * It is written and read only inside a sandbox, whose root could have forged
 * it.
 *
 * It is ARCHIVE_MAGIC, a be32 version, and the root folder, named ".". An
 * item is a u8 kind and a str32 body. A name is one part of a path.
 *
 *   folder   FOLDER, any of these five..., ATTRIBUTE..., END
 *   file     FILE, DATA..., ATTRIBUTE..., END
 *   other    SYMLINK or FIFO, END
 *   link     LINK
 *   removal  REMOVED
 *
 * Nothing in it depends on its place, or on when it was written, so what has
 * not changed is stored once.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "guest/trust.h"

#define ARCHIVE_MAGIC "airlock files\n"
#define ARCHIVE_VERSION 1
/* Also the most that an attribute holds. */
#define ARCHIVE_DATA_MAX (64 * KIB)
#define ARCHIVE_BODY_MAX (ARCHIVE_DATA_MAX + KIB)
#define ARCHIVE_DEPTH_MAX 256

enum archive_item {
	ITEM_FOLDER = 1, /* str8 name, u8: 1 if it holds only what follows */
	ITEM_FILE,	 /* str8 name, be64 size */
	ITEM_SYMLINK,	 /* str8 name, the target */
	ITEM_FIFO,	 /* str8 name */
	ITEM_LINK,	 /* str8 name, an earlier file's path from the root */
	ITEM_REMOVED,	 /* str8 name */
	ITEM_DATA,	 /* be64 offset, bytes; the rest is holes */
	ITEM_ATTRIBUTE,	 /* str8 name, the value */
	ITEM_END, /* be32 mode, uid and gid, be64 seconds, be32 nanoseconds */
};

/* The files of guest/trust.h, which are known by any name. */
struct archive_trust {
	struct stat files[TRUST_FILES];
	bool none; /* the root is a plain folder, and was given nothing */
};

void archive_learn_trust(struct archive_trust *t, int root);

/*
 * Whether this is not the sandbox's own, and so is neither saved nor replaced:
 * a mount, or what every sandbox is given anew. `path` is the same from the
 * root, and starts with a slash.
 */
bool archive_passes_over(const struct archive_trust *t, int dir,
			 const char *name, const char *path);

/*
 * Writes what the folder `changes` holds: the upper folder of the overlay that
 * `root` is, or else `root` itself.
 */
MUST_CHECK int archive_save(int changes, int root, int out, struct err *e);
/* Follows no link and enters no mount. */
MUST_CHECK int archive_restore(int in, int root, struct err *e);

/* The same for all that a plain folder holds, such as a volume. */
MUST_CHECK int archive_save_folder(int folder, int out, struct err *e);
MUST_CHECK int archive_restore_folder(int in, int folder, struct err *e);
