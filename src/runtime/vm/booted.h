/*
 * Booted snapshots: captures of machines that have set themselves up and are
 * about to execute the guest. No program of the template has run in one, so it
 * serves any sandbox of the same tenant, template and size.
 *
 * booted/NAME/ in the state folder holds a capture and then, once that is
 * whole, "key": all that it depends on. Its maker has the folder locked, and
 * those who start from it share the lock. It lasts no longer than the host's
 * boot, so nothing is synced.
 */
#pragma once

#include "runtime/vm/vm.h"

/* Starts as BOOTED_NONE, and needs booted_close(). */
struct booted {
	int folder; /* locked, or -1 */
	bool whole; /* else it is empty, and ours to fill */
	struct buf key;
};

#define BOOTED_NONE ((struct booted){.folder = -1})

/*
 * Finds the place for a machine that has been sized, and has its kernel and
 * template open. Waits while another fills it, for as long as a boot may take.
 */
MUST_CHECK int booted_open(struct booted *b, const struct vm *vm,
			   struct err *e);

/* Once the folder holds a capture: lets others use it. */
MUST_CHECK int booted_publish(struct booted *b, struct err *e);

/* Has the next to need it make it again. */
void booted_discard(struct booted *b);

/* Empties a folder that was ours to fill, unless it was published. */
void booted_close(struct booted *b);
