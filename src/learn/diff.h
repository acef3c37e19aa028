/* How two policies differ, entry by entry. */
#pragma once

#include "policy/policy.h"

/* Appends nothing if they have the same entries. */
void diff_policies(const struct policy *old, const struct policy *new,
		   struct buf *out);
