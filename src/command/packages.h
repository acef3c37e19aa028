/* --with packages: this machine's package indexes, to be read in a sandbox. */
#pragma once

#include "policy/policy.h"
#include "sandbox/spec.h"

/*
 * Allows GET and HEAD to each, even at a private address, and points the tools
 * inside at them. `avoided` is as for indexes_ask().
 */
MUST_CHECK int packages_add(const struct strings *avoided, struct spec *spec,
			    struct policy *p, struct err *e);
