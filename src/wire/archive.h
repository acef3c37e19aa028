/*
 * The archive of a folder, or of how it differs from another.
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

#include "base/cdefs.h"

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
