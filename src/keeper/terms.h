/*
 * Whether a terminal may join a running sandbox. What its command line leaves
 * out it takes as it is; what it asks for must be so already.
 */
#pragma once

#include "keeper/context.h"

/* `runtime` is the one in use. An error names the option, and not its value. */
MUST_CHECK int terms_check(const struct context *ctx, const char *runtime,
			   const struct spec *asked, struct err *e);
