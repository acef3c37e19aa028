/*
 * Makes a sandbox stand still, and run again. There are three depths, and it
 * remembers which must be undone:
 *
 *   held     the keeper keeps back its frames, and its commands' clocks stop
 *   stopped  the guest has stopped the other processes, and itself runs on
 *   frozen   the runtime has stopped the guest too
 *
 * Only the last holds against a hostile guest. Calls on the runtime block.
 */
#pragma once

#include "keeper/parts.h"

/* Embedded in its owner; zeroed but for parts, the sandbox is running. */
struct freezer {
	const struct parts *parts;
	bool held, stopped, frozen;
	bool quiesced; /* a microVM that awaits freezer_resume() */
};

/* These are all idempotent. */
void freezer_hold(struct freezer *f);
/* ERR_NOT_FOUND if the runtime has no means. */
MUST_CHECK int freezer_freeze(struct freezer *f, struct err *e);

/*
 * Makes it stand still whatever it was doing, and then leaves it as it was. The
 * loop must not turn between the two.
 */
MUST_CHECK int freezer_interrupt(const struct freezer *f, bool still,
				 struct err *e);

/* After any of the following fails, the sandbox is of no more use. */

/*
 * Has the guest stop the processes, which for a microVM quiesces it. A frozen
 * guest is woken for that, and they may run until it has read the request.
 */
MUST_CHECK int freezer_stop(struct freezer *f, link_stopped *on_stopped,
			    void *arg, struct err *e);
/* Lets the guest run and hear us; processes that it has stopped stay so. */
MUST_CHECK int freezer_resume(struct freezer *f, struct err *e);
/* Undoes everything. */
MUST_CHECK int freezer_run(struct freezer *f, struct err *e);
