/* --fail-on-deny */
#pragma once

#include "sandbox/spec.h"

#define DENIALS_CAUSE "failing, as something was denied (--fail-on-deny)"

/* Whether STATUS_DENIED replaces this status. A failure keeps its own. */
static inline bool denials_fail(const struct spec *spec, int status,
				uint64_t denials)
{
	return spec->fail_on_deny && status == 0 && denials > 0;
}
