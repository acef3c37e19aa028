/*
 * Rules on git pushes. They only ever refuse: a push must satisfy every rule
 * that it may concern. Paths and the names of refs come from the guest.
 */
#pragma once

#include "policy/policy.h"

/* What a push asks for one ref. */
struct push_update {
	struct slice ref; /* in full, and well formed */
	bool deletes;
	bool has_options; /* the push does: git push -o */
};

struct push_denial {
	const char *rule; /* such as "git_push_rules[0]" */
	char reason[256];
};

/* For a request whose decision has `push` set. False fills *why. */
MUST_CHECK bool policy_allows_push(const struct policy *p,
				   const struct policy_request *req,
				   const struct push_update *update,
				   struct push_denial *why);

/* Whether git check-ref-format would take the name. */
bool push_ref_is_valid(struct slice ref);
