/*
 * The subordinate ids that the administrator has set aside for an ordinary
 * user. Only the set-id programs newuidmap and newgidmap can map them.
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"
#include "base/slice.h"

/* Where the caller's ranges start. */
struct subids {
	uid_t uid;
	gid_t gid;
};

/* False unless the caller has `count` of each kind, and can map them. */
MUST_CHECK bool subids_find(uint32_t count, struct subids *out);

/* In the user namespace of pid, makes 0 the caller and 1 to count these. */
MUST_CHECK int subids_map(const struct subids *ids, uint32_t count, pid_t pid,
			  struct err *e);
