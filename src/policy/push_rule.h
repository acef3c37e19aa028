/* A rule on git pushes in memory, and its part in each step. For src/policy. */
#pragma once

#include "base/doc.h"
#include "policy/push.h"
#include "policy/selector.h"

#define PUSH_RULES_KEY "git_push_rules"
#define PUSH_RULES_MAX 256

/* Names below refs/heads/ or refs/tags/, each with at most one star. */
struct ref_patterns {
	const struct slice *items;
	size_t count;
};

struct push_rule {
	struct push_rule *next;
	struct selector where; /* a domain, on every port */
	/* Where the same refs can be moved without git; or its text is empty.
	 */
	struct selector api;
	struct slice repository; /* without .git; empty for every one */
	struct ref_patterns branches, tags;
	bool deletions, options;
};

/* Appends a rule to the policy. */
MUST_CHECK int push_rule_read(struct policy *p, const struct doc *d,
			      struct err *e);
/* Appends a member to the document's top level, unless there is no rule. */
void push_rules_write(const struct policy *p, struct buf *out);

/* Whether some rule has to see the requests to this place. */
bool push_rules_watch(const struct policy *p, struct destination d);
/* Narrows a decision: it may deny the request, or mark it as a push. */
void push_rules_decide(const struct policy *p, const struct policy_request *req,
		       struct decision *out);

/* Whether one rule of p refuses all that `limit` does. */
bool push_rules_keep(const struct policy *p, const struct push_rule *limit);
