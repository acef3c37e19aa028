/* Showing an archive of what was held back, which is a sandbox's work. */
#pragma once

#include "base/err.h"

/*
 * On standard output: a line for each entry; or with a path, that file. For a
 * terminal, its control characters are escaped.
 */
MUST_CHECK int held_show(int archive, int scratch, const char *path,
			 bool for_terminal, struct err *e);
