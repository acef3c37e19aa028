/* What a resident keeper has in place of a console, while its sandbox runs. */
#pragma once

#include "keeper/context.h"
#include "keeper/control.h"

struct residence;

/*
 * Has control serve commands, by default in cwd, which may be NULL. on_stop
 * runs when a signal asks the keeper to end. The arguments must outlive it.
 */
MUST_CHECK struct residence *
residence_new(const struct context *ctx, const struct runtime *runtime,
	      struct link *link, struct control *control, const char *cwd,
	      void (*on_stop)(void *owner, const char *cause), void *owner);
/* After control_close(), and just before link_free(). NULL is harmless. */
void residence_free(struct residence *r);

/* Leads to control_measured(), if the guest answers. */
void residence_measure(struct residence *r);
