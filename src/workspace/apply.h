/*
 * Brings an archive of a sandbox's changes, which may be forged, into a folder
 * of the host's. It follows no link, and can be run again after it was killed.
 */
#pragma once

#include "workspace/filter.h"
#include "workspace/summary.h"

struct apply_order {
	const char *id; /* the sandbox's */
	uint64_t since_ns;
	const struct filter *filter;
	int root;
	int changes;
	int scratch, ledger;
	int held; /* takes an archive of what is held back, if anything is */
};

/* A path that cannot be written is no failure, but is in the summary. */
MUST_CHECK int apply(const struct apply_order *order, struct summary *summary,
		     struct err *e);
