/* For callers of policy_advise() that are in a hurry. */
#pragma once

#include "policy/policy.h"

/* How many pairs of entries policy_advise() compares, at most. */
size_t policy_advice_cost(const struct policy *p);
