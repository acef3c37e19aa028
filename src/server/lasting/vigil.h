/*
 * Before an idle sandbox is put to sleep: asks its keeper whether it has been
 * doing what its row heeds. The answer is largely the guest's word, by which it
 * can stay awake, but put off no deletion.
 */
#pragma once

#include "sandbox/resident.h"

/* Embedded in its owner, and zeroed at first. */
struct vigil {
	int64_t busy_at; /* the result: when it was last seen busy */

	void (*on_done)(struct vigil *v);
	struct resident_call *commands, *counters;
	struct resident_stats stats, last;
	int64_t last_at;
};

/* heeds is not 0. Does nothing if one is under way. */
void vigil_start(struct vigil *v, const struct resident *keeper, unsigned heeds,
		 void (*on_done)(struct vigil *v));
/* Also forgets the counters, which the next keeper begins anew. */
void vigil_cancel(struct vigil *v);
