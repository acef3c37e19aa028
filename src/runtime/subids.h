/*
 * The subordinate ids that the administrator has set aside for an ordinary
 * user. Only the set-id programs newuidmap and newgidmap can map them.
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"
#include "base/slice.h"

/* With the caller's own, they make the 65536 ids of a sandbox. */
#define SUBIDS_COUNT 65535u

/* Where the caller's ranges start. */
struct subids {
	uid_t uid;
	gid_t gid;
};

/* False unless the caller has enough of each kind, and can map them. */
MUST_CHECK bool subids_find(struct subids *out);

/* In the user namespace of pid, makes `own` the caller and the rest these. */
MUST_CHECK int subids_map(const struct subids *ids, uint32_t own, pid_t pid,
			  struct err *e);

/*
 * Calls job in a copy of this process that has power over the files of these
 * ids, and sees them as a sandbox on a template does. The caller must have
 * one thread.
 */
MUST_CHECK int subids_run(const struct subids *ids,
			  int (*job)(void *arg, struct err *e), void *arg,
			  struct err *e);

/* dir_remove(), even if subordinate ids own some of it. For any thread. */
MUST_CHECK int subids_remove(int dir, const char *name, struct err *e);
