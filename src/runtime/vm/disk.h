/*
 * The disk that a machine writes to. Once a guest has had it, nothing on the
 * host looks inside.
 */
#pragma once

#include <limits.h>

#include "base/err.h"

/* In the sandbox's folder. */
#define DISK_FILE "disk.ext4"

#define DISK_ROOM_MOST ((uint64_t)8 << 40)

/* The size of a disk with room for this many bytes of files, up to the most. */
uint64_t disk_size_for(uint64_t room_bytes);

/* The program that disk_make() needs, or ERR_NOT_FOUND. */
MUST_CHECK int disk_find_formatter(char path[static PATH_MAX], struct err *e);

/* Makes DISK_FILE in the folder, sparse, with an empty ext4. Returns it. */
MUST_CHECK int disk_make(int folder, uint64_t size_bytes, struct err *e);

/*
 * The same for a disk that lasts in the folder `kept`, and has a journal. One
 * that is there already keeps its size, and *size_bytes becomes that.
 */
MUST_CHECK int disk_keep(int folder, int kept, uint64_t *size_bytes,
			 struct err *e);
