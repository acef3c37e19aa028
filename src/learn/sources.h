/* Reads the logs that a policy is learned from, and the policies behind them.
 */
#pragma once

#include "learn/usage.h"

#define SOURCES_POLICIES_MAX 512

/* A zeroed one is empty. */
struct sources {
	struct usage usage;
	/* Each different one, in the order in which they were met. */
	struct {
		struct policy *policy;
		char *text;
	} bases[SOURCES_POLICIES_MAX];
	size_t nbases;
};

void sources_fini(struct sources *s);

/*
 * A sandbox, by any of its names. fallback, which may be NULL, stands for its
 * policy if it kept none.
 */
MUST_CHECK int sources_read_sandbox(struct sources *s, int home,
				    const char *name,
				    const struct policy *fallback,
				    struct err *e);

/* Lines of JSON, stored or printed, in any number. "-" is standard input. */
MUST_CHECK int sources_read_file(struct sources *s, const char *path,
				 const struct policy *base, struct err *e);
