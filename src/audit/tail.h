/* Follows a log as it grows, through rotations. Distrusts what log.h does. */
#pragma once

#include <sys/types.h>

#include "audit/log.h"

/* A zeroed one is at the start of the log. It owns nothing. */
struct audit_tail {
	uint64_t after; /* the number of the last record that was taken */
	/* Of AUDIT_FILE, when it was last read to its end. */
	ino_t inode;
	off_t size;
};

/* Moves on, so that no more than `count` records lie ahead. */
void audit_tail_keep_last(struct audit_tail *t, int dir, uint64_t count);

/* Whether there may be more to read. It costs one stat. */
bool audit_tail_is_behind(const struct audit_tail *t, int dir);

/*
 * As audit_log_read(), for the records that are new since the last call. The
 * record for which visit fails is not taken, and comes first next time.
 */
MUST_CHECK int audit_tail_read(struct audit_tail *t, int dir,
			       int (*visit)(void *arg,
					    const struct audit_record *r,
					    struct err *e),
			       void *arg, struct err *e);
