/*
 * Feeds the keeper's standard input to a guest process, and leaves what that
 * does not read for whoever comes next, as in "while read line; do ...; done".
 */
#pragma once

#include "keeper/console_terminal.h"
#include "keeper/link.h"

struct feeder {
	struct port *port;
	struct terminal *terminal;
	struct link_process *process; /* NULL unless started */
	/* The terminal has hung up (0), or reading failed with this errno. */
	void (*on_broken)(struct feeder *f, int error);
	struct watch readable;
	struct timer retry;
	bool ended;
	uint64_t sent, taken;
	size_t peeked; /* sent, but still in the caller's pipe or socket */
};

/* The caller has set the first four fields, and zeroed the rest. */
void feeder_start(struct feeder *f, struct loop *loop);
/* The process has read n more bytes. */
void feeder_taken(struct feeder *f, size_t n);
/* Gives back what is unread, where that is possible. Idempotent. */
void feeder_stop(struct feeder *f);
