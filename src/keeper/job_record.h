/* A session's part of keeper/record.h. */
#pragma once

#include "keeper/job.h"

/* What has become of the commands that were running. */
enum job_fate {
	FATE_LOST,   /* only files were restored */
	FATE_WOKEN,  /* they run on, and their readers may come back */
	FATE_COPIED, /* they run on in a clone */
};

/* A str32 for job_new(), with the input that the process has yet to get. */
void job_save_command(const struct job *j, struct buf *out);

/* All else. Restoring needs that new job, and may mark `in` bad. */
void job_save(const struct job *j, struct buf *out);
void job_restore(struct job *j, struct reader *in, struct link *link,
		 enum job_fate fate);
