/* The template "base", which mmdebstrap makes from a built-in recipe. */
#pragma once

#include "builder/draft.h"

/* Whether this is "base", with or without a tag. */
bool base_is_named(const char *name);

/* Blocks, with mmdebstrap's messages on standard error. */
MUST_CHECK int base_build(struct draft *draft, const char *name,
			  struct template **out, struct err *e);
