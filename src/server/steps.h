/* What the dispatcher has a worker do for a call. A failure is its answer. */
#pragma once

#include "server/replay.h"

/* Only finds out whose call it is. */
MUST_CHECK int steps_identify(struct call *c);
/*
 * That again, now that the body is whole; then the route's work() and slow().
 */
MUST_CHECK int steps_begin(struct call *c, struct replay *replay);
/* A further transaction. */
MUST_CHECK int steps_continue(struct call *c, int (*work)(struct call *c));
/* replay_settle(), which leaves the answer alone whatever happens. */
void steps_settle(struct call *c, struct replay *replay);
