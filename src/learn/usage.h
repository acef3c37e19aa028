/*
 * What audit records show to have been used. Its size does not grow with their
 * number. Distrusts every record.
 */
#pragma once

#include "audit/record.h"
#include "audit/stand_in.h"
#include "learn/paths.h"
#include "policy/policy.h"

#define USAGE_METHODS_MAX 32
#define USAGE_PROPOSALS_MAX 256

enum use_kind {
	USE_REQUESTS,
	USE_CONNECTIONS, /* raw TCP, or a login */
	USE_UNOPENED_TLS,
};

/* One way in which a destination was used. */
struct use {
	struct endpoint to;
	enum use_kind kind;
	/* For requests. */
	unsigned method;    /* an index of usage.methods */
	struct slice floor; /* the prefix that the old policy held them to */
	struct path_tree paths;
	struct use *next;
};

/* A stand-in that went somewhere without its secret. */
struct proposal {
	struct endpoint to;
	struct carriage carriage;
	uint32_t methods;    /* a bit for each */
	struct slice prefix; /* the first segment, if all paths share it */
};

/* A zeroed one is empty. */
struct usage {
	bool with_denied; /* set by the caller: a denial counts as a use */

	struct use *uses;
	size_t nuses;
	const char *methods[USAGE_METHODS_MAX];
	size_t nmethods;
	struct proposal *proposals[USAGE_PROPOSALS_MAX];
	size_t nproposals;

	/* Records that were left out, and gaps in the logs. */
	uint64_t denied, failed, unfit, gaps;
	/* Records with a secret, whose rule is not known. */
	uint64_t unruled;

	void *index; /* of uses, for tsearch() */
	size_t nodes;
	struct arena arena;
};

/* base is the policy that judged the record, or NULL. */
MUST_CHECK int usage_add(struct usage *u, const struct audit_record *r,
			 const struct policy *base, struct err *e);
void usage_fini(struct usage *u);

/* By name and then port. */
int usage_compare_endpoints(const struct endpoint *a, const struct endpoint *b);
/* A JSON list of the methods whose bits are set, in alphabetical order. */
void usage_put_methods(const struct usage *u, uint32_t set, struct buf *out);
