/* Absolute paths as text, and the kernel's one-line files. */
#pragma once

#include <limits.h>

#include "base/err.h"

/*
 * What is left of path below folder, with no leading slash: "" for the folder
 * itself, NULL for a path outside it. Both must be normal.
 */
const char *path_below(const char *path, const char *folder);

/* folder/rest, for the caller to free(). rest may be "". */
MUST_CHECK char *path_join(const char *folder, const char *rest);

/*
 * Drops empty and "." parts. False if path is relative, too long or has "..".
 */
MUST_CHECK bool path_normalise(const char *path, char out[static PATH_MAX]);

/* An O_PATH descriptor, or -1 and errno. `resolve` is as for openat2(). */
MUST_CHECK int path_open(int dir, const char *path, uint64_t resolve);

/* Writes a file of /proc or /sys, which must exist, in one call. */
MUST_CHECK int knob_write(int dir, const char *path, struct err *e,
			  const char *fmt, ...) PRINTF(4, 5);

/* Whether such a file exists and holds this value. */
bool knob_is(const char *path, const char *value);
