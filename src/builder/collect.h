/* Freeing the room of what no name, sandbox or draft holds. */
#pragma once

#include "base/err.h"

/* Adds to *count the templates and build steps that it removed. */
MUST_CHECK int collect(int shelf, size_t *count, struct err *e);

/* Forgets every tenant's build steps, so that collect() may remove them. */
MUST_CHECK int collect_forget_steps(int shelf, struct err *e);
