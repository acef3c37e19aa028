/* What an aws_sigv4 binding lets the gateway sign. The guest names a scope. */
#pragma once

#include "policy/policy.h"

/* Whether the binding's host, or its wildcard, stands for this name. */
bool aws_rule_covers(const struct binding *b, const struct host *name);

/* Why it does not sign for this scope at a host that it covers; or NULL. */
const char *aws_rule_miss(const struct binding *b, const struct host *name,
			  struct aws_scope scope);

/* Whether allow_minting has this SERVICE:ACTION, in any case. */
bool aws_rule_mints(const struct binding *b, struct slice call);

/*
 * Whether a secret that may go to `bound`, a name or a wildcard, may be used as
 * a binding of any kind uses it. A wildcard admits only aws_sigv4, and no name
 * that a wildcard_host would not sign for.
 */
bool binding_stays_within(const struct binding *b, struct slice bound);

/*
 * Of two aws_sigv4 bindings: whether some service and region may be in both,
 * and whether `first` signs for all that are, at every host of `a`.
 */
bool aws_rules_meet(const struct binding *a, const struct binding *b);
bool aws_rule_takes_shared(const struct binding *first, const struct binding *a,
			   const struct binding *b);

/* Appends a line of NAME=VALUE for each variable that AWS's clients need. */
#define AWS_ENVIRONMENT_MAX 512
void aws_environment(const struct policy *p, struct buf *out);
