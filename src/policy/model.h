/* A policy in memory. For src/policy only. */
#pragma once

#include "base/doc.h"
#include "policy/kind.h"
#include "policy/push_rule.h"
#include "policy/selector.h"

#define POLICY_PLACEHOLDERS_MAX 256
#define SECRET_MARK "{secret}"

#define PATTERN_ADVICE                                                         \
	"patterns are not supported; /v1 already covers everything under /v1/"
/* Follows a host, and takes a port three times. */
#define LOOPBACK_ADVICE                                                        \
	"is the sandbox's own loopback; to reach a service on this machine, make up a name for it: --allow host.internal:%u --connect-to host.internal:%u:127.0.0.1:%u"
#define EXAMPLE_PORT 8080U

struct selectors {
	const char *field; /* such as "egress.allow" */
	struct selector *items;
	size_t count;
};

struct credential_rule {
	const char *id;
	/* A name with one port and, unless it is for a login, some methods. */
	struct selector where;
	const struct binding *bindings; /* as binding_compare() orders them */
	size_t nbindings;
	const char **placeholders;
	size_t nplaceholders;
	bool foreign_allowed;
};

/* Such a rule has that one binding. */
static inline bool rule_is_login(const struct credential_rule *r)
{
	return binding_kinds[r->bindings[0].kind]->is_login;
}

struct policy {
	struct arena arena; /* holds all but the growing arrays */
	bool default_allow;
	bool resets; /* what is denied, rather than explain it */
	bool intercept;
	struct selectors allow, deny, exempt;
	struct credential_rule *rules;
	size_t nrules;
	struct push_rule *pushes; /* a list, in the arena */
	uint32_t presets;	  /* a bit for each that was added */
	bool confines_github;	  /* github:OWNER/REPO was */

	/* Gathered from the rules by policy_finish(). */
	const struct binding **bindings;
	size_t nbindings;
	const char *placeholders[POLICY_PLACEHOLDERS_MAX];
	size_t nplaceholders;
};

/* Each appends a zeroed entry that knows its place, valid until the next. */
struct selector *policy_append_selector(struct policy *p,
					struct selectors *list);
struct credential_rule *policy_append_rule(struct policy *p);

/* Adds a document's entries to p, and takes its settings. */
MUST_CHECK int policy_read(struct policy *p, struct slice text, struct err *e);
MUST_CHECK int policy_read_rule(struct policy *p, const struct doc *d,
				struct err *e);

/* Checks what no entry shows by itself. Must follow every change. */
MUST_CHECK int policy_finish(struct policy *p, struct err *e);
