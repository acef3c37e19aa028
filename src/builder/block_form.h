/*
 * A template's block form, for microVMs: an ext4 image that is only ever read.
 * It is written without mounting anything, so owners need no privilege.
 */
#pragma once

#include "builder/tree.h"

/* Makes the file `name` in dir. A tree can be written once. */
MUST_CHECK int block_form_write(struct tree *t, int dir, const char *name,
				struct err *e);
