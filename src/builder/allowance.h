/* How much may come out of the archives of one template. */
#pragma once

#include "builder/entry.h"

struct allowance {
	uint64_t max_bytes, max_files;
	uint64_t bytes, files; /* so far */
};

/* A limit of 0 gets the default for archives of that size in all. */
struct allowance allowance_new(uint64_t max_bytes, uint64_t max_files,
			       uint64_t packed_bytes);

/* Counts an entry in whole blocks, at least one, or fails with ERR_LIMIT. */
MUST_CHECK int allowance_charge(struct allowance *a,
				const struct tar_entry *entry, struct err *e);
