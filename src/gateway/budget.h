/*
 * The gateway's memory. Each buffer has a cap, but a guest that stalls enough
 * streams could still fill the process, and its death would cost the audit
 * records of all that is under way. So work is shed well before that.
 */
#pragma once

#include "gateway/refusal.h"

#define BUDGET_MAX (512 * MIB)

/* Zeroed at first. */
struct budget {
	size_t unmeasured;
	bool spent;
};

/* For work that could keep about so many more bytes. Fails if none are left. */
MUST_CHECK int budget_charge(struct budget *b, size_t bytes,
			     struct refusal *why);
