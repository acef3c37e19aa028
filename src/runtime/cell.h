/*
 * A copy of this process that works on a sandbox's files. One folder is its
 * root, in user and pid namespaces, and it has power only over the files of
 * the ids that it is given. It cannot execute, connect or make a file set-id.
 */
#pragma once

#include "runtime/ids.h"

struct cell_job {
	int (*run)(void *arg); /* returns an exit status */
	void *arg;
	/* The descriptors that it has, besides 0 to 2. */
	const int *fds;
	size_t fd_count;
};

struct cell {
	pid_t pid; /* 0 once it is reaped */
	int pidfd, report;
};

#define CELL_NONE ((struct cell){0, -1, -1})

/* The caller must have one thread. *c needs cell_fini() whatever the result. */
MUST_CHECK int cell_start(struct cell *c, const struct ids *ids, int root,
			  const struct cell_job *job, struct err *e);
/* Returns the job's status, or -1. */
MUST_CHECK int cell_wait(struct cell *c, struct err *e);
/* Kills it if it still runs. */
void cell_fini(struct cell *c);

/* All three. */
MUST_CHECK int cell_run(const struct ids *ids, int root,
			const struct cell_job *job, struct err *e);
