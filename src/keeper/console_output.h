/*
 * Writes one of a guest process's streams to one of the keeper's. Credit goes
 * back only for what is written, so a slow reader slows the process, and no
 * more than GUEST_WINDOW ever waits here.
 */
#pragma once

#include "keeper/console_port.h"
#include "keeper/link.h"

struct drain {
	struct port port;
	enum guest_stream stream;
	struct link_process *process; /* NULL unless started */
	/* The queue has emptied (0), or was dropped because of this errno. */
	void (*on_idle)(void *owner, struct drain *d, int error);
	void *owner;
	struct watch ready;
	struct buf queue;
};

/* The caller has set the first five fields. on_idle must not free d. */
void drain_start(struct drain *d, struct loop *loop);
void drain_write(struct drain *d, struct slice data);
/* Drops the queue, and breaks the process's end. Idempotent. */
void drain_stop(struct drain *d);

static inline bool drain_is_idle(const struct drain *d)
{
	return buf_len(&d->queue) == 0;
}
