/* Private to the services: copying, moving and removing whole trees. */
#pragma once

#include <fts.h>
#include <sys/stat.h>

#include "base/err.h"

/* For AUTO(). */
void fts_closep(FTS **walk);

/* Copies the whole of a file to where `to` stands. */
MUST_CHECK int copy_content(int from, int to, struct err *e);

/* A name beside path that nothing has. */
MUST_CHECK int staged_name(const char *path, char *out, struct err *e);

/* Follows no link, and enters no other file system. */
MUST_CHECK int remove_tree(char *path, struct err *e);

/*
 * What rename(2) refuses: between file systems, or a folder of the template.
 * The new name appears whole or not at all, and only then does the old one go.
 */
MUST_CHECK int move_across(char *from, const char *to, struct err *e);
