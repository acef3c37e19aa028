/* The patterns of --hide, and paths in a workspace, whose top is "". */
#pragma once

#include "sandbox/settings.h"

enum glob_match {
	GLOB_NO,
	GLOB_DEEPER, /* not this path, but perhaps one below it */
	GLOB_YES,    /* this path, or a folder that holds it */
};

/* The best of all. A part is as for fnmatch(3), or ** for any number. */
enum glob_match glob_match(const struct strings *globs, const char *path);

/* For the caller to free(). */
MUST_CHECK char *relative_join(const char *folder, const char *name);
/* Whether the path is the folder, or in it. Case is ignored. */
bool relative_within(const char *path, const char *folder);
