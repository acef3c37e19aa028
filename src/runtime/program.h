/* Programs of the operator's that a runtime runs. */
#pragma once

#include <limits.h>

#include "base/cdefs.h"

/* Whether `file` can be executed. Gives its absolute path, with no links. */
MUST_CHECK bool program_at(const char *file, char path[static PATH_MAX]);

/* The same for a name on PATH, whose relative entries are passed over. */
MUST_CHECK bool program_find(const char *name, char path[static PATH_MAX]);
