/* What `airlock allow` does to the policy of a sandbox that is running. */
#pragma once

#include "policy/policy.h"

/*
 * As policy_add_allow(), but TLS that passes unopened goes on doing so, and a
 * host that a deny entry would still refuse is ERR_DENIED. Returns 1, or 0 if
 * the policy allowed as much already. After -1 it may only be freed.
 */
MUST_CHECK int policy_widen(struct policy *p, struct slice host_and_port,
			    struct err *e);

/* The same for a document and hosts, each a str16. Appends the new document. */
MUST_CHECK int policy_widen_json(struct slice document, struct slice hosts,
				 struct buf *out, struct err *e);
