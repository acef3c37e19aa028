/* Folders, whose contents and depth may be a sandbox's work. These block. */
#pragma once

#include <dirent.h>
#include <fcntl.h>

#include "base/err.h"

#define DIR_OPEN (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

/* NULL and errno on failure. Does not follow a link at the end of `path`. */
MUST_CHECK DIR *dir_list(int dir, const char *path);
/* The next name but . and .., or NULL. A list that did not open is empty. */
const char *dir_next(DIR *list);
/* For AUTO(). */
void closedirp(DIR **list);

/*
 * Removes a file, or a folder with all that it holds, however deep and whatever
 * its modes. What does not exist is no failure. Nothing else may be changing
 * it. Returns -1 and errno. Allocates nothing, so it is safe after fork().
 */
MUST_CHECK int dir_remove(int dir, const char *name);
