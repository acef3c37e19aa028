/* What presets are made of. Their parameters come from a command line. */
#pragma once

#include "policy/policy.h"

/* It depends on the machine, so only `airlock run` has it. */
#define PRESET_PACKAGES "packages"

/*
 * Adds a document's entries as policy_add_preset() does, and keeps the default
 * action that p has.
 */
MUST_CHECK int policy_add_fragment(struct policy *p, struct slice text,
				   struct err *e);

/*
 * Appends the fragment for OWNER/REPO[:read|:push=BRANCH,...], which allows no
 * host by itself.
 */
MUST_CHECK int preset_github(struct slice terms, struct buf *out,
			     struct err *e);
