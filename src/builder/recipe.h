/* The templates that mmdebstrap makes from the built-in recipes. */
#pragma once

#include "builder/draft.h"

/* Whether this is the name of one, with or without a tag. */
bool recipe_exists(const char *name);

/* Blocks, with mmdebstrap's messages on standard error. */
MUST_CHECK int recipe_build(struct draft *draft, const char *name,
			    struct template **out, struct err *e);
