/* Making one policy from another, for trials and for what they teach. */
#pragma once

#include "policy/policy.h"

/*
 * Allows whatever no deny entry refuses, and opens TLS. Credential rules stay
 * as they are. After a failure the policy may only be freed.
 */
MUST_CHECK int policy_open_up(struct policy *p, struct err *e);

/* The path_prefix of the allow entry that lets a request out; or empty. */
struct slice policy_granted_prefix(const struct policy *p,
				   const struct policy_request *req);

/*
 * Adds those of base's denies, credential rules and push rules that bear on
 * what p allows, unless p has them. base must outlive p. After a failure p may
 * only be freed.
 */
MUST_CHECK int policy_inherit(struct policy *p, const struct policy *base,
			      struct err *e);

/* Of p's allow entry at index: whether other allows all that it does, */
bool policy_entry_is_within(const struct policy *p, size_t index,
			    const struct policy *other);
/* and whether some entry of other's has a host and port in common with it. */
bool policy_entry_meets(const struct policy *p, size_t index,
			const struct policy *other);
