/*
 * Stands between the control and the residence of a microVM that has volumes,
 * and has them given back before it is frozen, saved or stopped. If that fails,
 * so does a freeze or a save; a stop goes ahead.
 */
#pragma once

#include "keeper/residence.h"
#include "keeper/volumes.h"

struct handback;

/* The arguments must outlive it. on_stop may free it. */
MUST_CHECK struct handback *
handback_new(struct volumes *volumes, struct residence *residence,
	     void (*on_stop)(void *owner, const char *cause), void *owner);
/* Together with volumes_cancel(). NULL is harmless. */
void handback_free(struct handback *h);

/* As the control's requests. None calls back. cause must be a constant. */
void handback_freeze(struct handback *h, bool frozen);
void handback_save(struct handback *h, const struct control_save *how);
void handback_stop(struct handback *h, const char *cause);
