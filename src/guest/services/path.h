/* Private to the services: paths in the sandbox, as its user sees them. */
#pragma once

#include <limits.h>

#include "base/err.h"

/*
 * A path from the root, without "." or a needless "/". A relative one starts
 * at the working folder, as does "~". Links and ".." are left as they are.
 */
MUST_CHECK int path_absolute(const char *path, char out[static PATH_MAX],
			     struct err *e);
/* The same, but in a relative one ".." removes the name before it. */
MUST_CHECK int path_clean(const char *path, char out[static PATH_MAX],
			  struct err *e);
MUST_CHECK int path_child(const char *folder, const char *name,
			  char out[static PATH_MAX], struct err *e);

/* These take absolute paths. */
void path_parent(const char *path, char out[static PATH_MAX]);
/* What follows folder in path: "" for itself, or NULL if it is not beneath. */
const char *path_beneath(const char *folder, const char *path);
/* Makes the folder, and those above it, unless they exist. */
MUST_CHECK int path_make_folders(const char *path, struct err *e);
