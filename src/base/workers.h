/*
 * Threads for what would block a loop. Only the loop's thread may call these.
 */
#pragma once

#include "base/err.h"
#include "base/loop.h"

struct workers;

/*
 * Embedded in its owner, which must stay until done() and leave alone what
 * run() uses. A job cannot be cancelled; its owner bounds how many it has.
 */
struct job {
	void (*run)(struct job *j); /* on a worker */
	void (*done)(
		struct job *j); /* then on the loop; may free or resubmit j */
	STAILQ_ENTRY(job) link;
};

/* The threads take no signals. */
MUST_CHECK int workers_new(struct loop *loop, size_t count,
			   struct workers **out, struct err *e);
void workers_submit(struct workers *w, struct job *j);
/* Whether every job's done() has been called. */
bool workers_idle(const struct workers *w);
/* Blocks until they are idle. Freeing does so first, and NULL is harmless. */
void workers_finish(struct workers *w);
void workers_free(struct workers *w);
