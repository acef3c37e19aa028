/* Entries that work as written, but give an agent more than they seem to. */
#pragma once

#include "policy/policy.h"

/* Appends a line for each. Takes time in the square of the policy's size. */
void policy_list_risks(const struct policy *p, struct buf *out);
