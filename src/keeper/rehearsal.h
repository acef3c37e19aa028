/*
 * A pooled microVM runs its template's `echo` while it waits, with no policy,
 * variable or secret, so that what a first command needs is already in memory.
 * What comes of it is ignored.
 */
#pragma once

#include "keeper/link.h"

struct rehearsal;

/* on_done runs once, within a bounded time, and may free the rehearsal. */
MUST_CHECK int rehearsal_start(struct loop *loop, struct link *link,
			       const char *user, void (*on_done)(void *owner),
			       void *owner, struct rehearsal **out,
			       struct err *e);
/* Before its link is freed. NULL is harmless. */
void rehearsal_free(struct rehearsal *r);
