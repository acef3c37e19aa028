/*
 * Which records somebody wants to see. The command line and the API share the
 * terms, and their values are distrusted.
 */
#pragma once

#include "audit/record.h"
#include "base/arena.h"
#include "base/err.h"

#define AUDIT_TERM_MAX 1024 /* bytes of one value */

/* A zeroed one lets everything through. A record must meet every term. */
struct audit_filter {
	unsigned verdicts, kinds; /* a bit for each that is wanted */
	struct slice hosts, methods, secrets, statuses; /* with commas */
	struct slice path;				/* a prefix */
	uint64_t since_ms;
};

/* Each term's name; NULL past the last. */
const char *audit_filter_term(size_t index);

/*
 * Sets the term with that index. The filter borrows the value. A duration is
 * counted back from now_ms. An error says what was expected, and quotes
 * nothing.
 */
MUST_CHECK int audit_filter_set(struct audit_filter *f, size_t index,
				struct slice value, uint64_t now_ms,
				struct err *e);

/* Copies what it has borrowed. */
void audit_filter_keep(struct audit_filter *f, struct arena *a);

/* A loss always passes: what is missing might have. */
bool audit_filter_passes(const struct audit_filter *f,
			 const struct audit_record *r);

/* Whether it is one that audit_log_read() puts in the place of lost ones. */
bool audit_is_loss(const struct audit_record *r);
