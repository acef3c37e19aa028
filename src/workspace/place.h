/*
 * One entry of an archive against one name in a folder of the host's. No link
 * is followed. `content` has a file's bytes. Failures are -1 and errno.
 */
#pragma once

#include "workspace/stream.h"

/* Whether the host's, whose status is `st`, is already the same. */
bool place_is_same(int dir, const char *name, const struct stat *st,
		   const struct entry *n, int content);

/* Writes the entry under a name that is ours alone, replacing what has it. */
MUST_CHECK int place_draft(int dir, const char *draft, const struct entry *n,
			   int content);
/* Fails with EEXIST if the name is taken. */
MUST_CHECK int place_as_new(int dir, const char *draft, const char *name);

/* Opens the folder that a place is in, through no link, and points at its name.
 */
int place_open_parent(int root, const char *place, const char **name);
