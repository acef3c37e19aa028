/* Fetches what a runner has left in TASK_OUTPUT_PATH. Distrusts the guest. */
#pragma once

#include "server/data/service.h"

#define TASK_OUTPUT_MAX (4 * MIB)

/* Embedded in its owner, and zeroed at first. */
struct task_output {
	bool found;
	struct buf bytes; /* bad if there were too many */
	struct service *read;
	void (*on_done)(struct task_output *o, const struct err *e);
};

/* on_done runs once, with NULL on success. To find none is a success. */
void task_output_fetch(struct task_output *o, struct server *s,
		       const char *sandbox_id,
		       void (*on_done)(struct task_output *o,
				       const struct err *e));
/* Harmless when idle. The owner still has the bytes to free. */
void task_output_cancel(struct task_output *o);
