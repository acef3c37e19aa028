/* A private folder for a C test or harness, and its removal. */
#pragma once

#include <ftw.h>
#include <stdio.h>

#include "base/mem.h"

/* Returns its path, for scratch_remove(). */
static inline char *scratch_new(void)
{
	char *path = xstrdup("/tmp/airlock-scratch-XXXXXX");

	REQUIRE(mkdtemp(path) != NULL);
	return path;
}

static inline int scratch_remove_entry(const char *path,
				       UNUSED const struct stat *st,
				       UNUSED int kind, UNUSED struct FTW *at)
{
	return remove(path);
}

/* For AUTO(). */
static inline void scratch_remove(char **path)
{
	REQUIRE(nftw(*path, scratch_remove_entry, 8, FTW_DEPTH | FTW_PHYS) ==
		0);
	free(TAKE(*path));
}
