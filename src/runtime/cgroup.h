/*
 * The cgroups, v2 or v1, that hold a sandbox to its limits. They are made only
 * beneath the caller's own or one that the operator has delegated.
 */
#pragma once

#include "base/buf.h"
#include "runtime/mount_table.h"
#include "runtime/runtime.h"

enum controller {
	CONTROLLER_MEMORY,
	CONTROLLER_PIDS,
	CONTROLLER_CPU,
	CONTROLLER_COUNT,
};

struct cgroup {
	char *path;
	int fd;
	bool v2;
};

/* Starts zeroed, and needs cgroups_remove(). */
struct cgroups {
	struct cgroup made[CONTROLLER_COUNT + 1]; /* and one only to freeze */
	size_t count;
	/* The one that enforces each limit, or NULL. */
	const struct cgroup *of[CONTROLLER_COUNT];
};

/*
 * Makes what the shape's limits need, noting each in its folder beforehand. A
 * controller that is not to be had is no error: its place in `of` stays NULL.
 */
MUST_CHECK int cgroups_create(struct cgroups *set,
			      const struct runtime_shape *shape,
			      const struct mount_table *table, struct err *e);

/*
 * Sees that one of them is of v2, if that can be had, for cgroups_freeze(). The
 * freezer of v1 is of no use: what it holds cannot be killed, and so would
 * outlive a keeper that died.
 */
MUST_CHECK int cgroups_add_freezer(struct cgroups *set,
				   const struct runtime_shape *shape,
				   const struct mount_table *table,
				   struct err *e);

/*
 * Blocks until every process stands still, or lets them run. ERR_NOT_FOUND if
 * there is no freezer. After any failure they run.
 */
MUST_CHECK int cgroups_freeze(const struct cgroups *set, bool frozen,
			      struct err *e);

/* Changes a limit, if a cgroup enforces it. */
MUST_CHECK int cgroups_limit(const struct cgroups *set, enum controller which,
			     uint64_t amount, struct err *e);

/*
 * Moving another process can take the kernel many milliseconds. So a child is
 * born in the v2 cgroup, whose descriptor this returns (or -1), and then joins
 * any v1 cgroups by itself.
 */
int cgroups_birthplace(const struct cgroups *set);
MUST_CHECK int cgroups_join(const struct cgroups *set, struct err *e);

bool cgroups_out_of_memory(const struct cgroups *set);

/* Once their processes have gone. */
void cgroups_remove(struct cgroups *set);

/* Removes those noted in a sandbox's folder. */
MUST_CHECK int cgroups_sweep(int folder, struct err *e);
