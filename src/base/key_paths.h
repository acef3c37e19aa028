/*
 * Where the operator's master keys have been, so that every sandbox hides them
 * whether or not its own run names one. A file in the state folder: a version,
 * then one absolute path on each line.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define KEY_PATHS_FILE "key-paths"
#define KEY_PATHS_MAX (16 * KIB)

/* Appends those that still exist to out, each ending in a newline. */
MUST_CHECK int key_paths_read(const char *home, struct buf *out, struct err *e);

/* Only for the vault. Adding a new one forgets those that no longer exist. */
MUST_CHECK int key_paths_add(const char *home, const char *key_file,
			     struct err *e);
