/* A key's defaults and ceiling, as the operator writes them. */
#pragma once

#include "command/policy_options.h"
#include "store/admin.h"

/* Each is also the name of its option. */
extern const char *const term_names[TERMS];

/* clang-format off */
#define OPTIONS_TERMS \
	{"template", "NAME", "A template that it may use; the first is its default", \
	 .repeatable = true}, \
	{"policy", "FILE", "Its default policy, and the widest that it may ask for"}, \
	POLICY_OPTION_ALLOW, \
	POLICY_OPTION_WITH, \
	{"ceiling", "FILE", "The widest policy, if that is not its default"}, \
	{"action", "NAME", "A host action that it may list, and gets by default", \
	 .repeatable = true}, \
	{"webhook-url", "URL", "Where its host actions go; it may name no other"}, \
	{"defaults-only", NULL, "Let its callers ask for more than these defaults"}, \
	{"all-metrics", NULL, "Show it every tenant's figures at /metrics"}
/* clang-format on */

/* Reads those options. The texts live in the arena. */
MUST_CHECK int terms_from_options(const struct cli_args *args, struct arena *a,
				  struct key_terms *out, struct err *e);

/* Fails if the terms contradict each other. */
MUST_CHECK int terms_check(const struct key_terms *t, struct err *e);

/* Whether a policy is within a ceiling, both in JSON: see policy/within.h. */
MUST_CHECK int terms_policy_within(const char *policy, const char *ceiling,
				   struct err *e);
