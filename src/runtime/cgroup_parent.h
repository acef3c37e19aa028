/* Where a sandbox's cgroup may be made. */
#pragma once

#include "runtime/mount_table.h"

/*
 * The folder, for the caller to free(), of its own cgroup in the v1 hierarchy
 * of a controller, or with NULL in the v2 hierarchy. NULL if none is mounted.
 * `membership` is the text of /proc/self/cgroup. The child to which
 * cgroup_offer() moves processes counts as its parent.
 */
MUST_CHECK char *cgroup_own(struct slice membership, const char *controller,
			    const struct mount_table *table);

/*
 * Has a v2 cgroup offer a controller to its children, if it can. It cannot
 * while it holds processes; so if all of them are airlock's, they move to a
 * child of their own. Nobody else's are ever moved.
 */
MUST_CHECK bool cgroup_offer(const char *parent, const char *controller);
