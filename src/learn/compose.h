/* From what was used to a policy that allows that. */
#pragma once

#include "learn/usage.h"

/* It has allow entries and exemptions, in order, and nothing else. */
MUST_CHECK int compose_policy(const struct usage *u, struct policy **out,
			      struct err *e);
