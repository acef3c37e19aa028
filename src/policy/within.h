/*
 * Whether one policy grants nothing that another does not. Distrusts the first.
 */
#pragma once

#include "policy/policy.h"

/*
 * Succeeds only if, for all traffic: what p lets out, the ceiling lets out;
 * what p passes unread, the ceiling passes unread; each credential that p adds,
 * the ceiling adds; and wherever the ceiling removes the guest's own
 * credentials, p does. The proof goes entry by entry, so it may fail for a
 * policy that is within only by the sum of several. Every policy is within
 * itself. A failure is ERR_DENIED, and names what exceeds.
 */
MUST_CHECK int policy_within(const struct policy *p,
			     const struct policy *ceiling, struct err *e);
