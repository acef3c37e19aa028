/*
 * Stops every other process with signals, for a sandbox that has no freezer.
 * A process that is set on running can have itself continued.
 */
#pragma once

#include "base/err.h"

/*
 * Holds are counted: the first stops what runs at that moment, and blocks for
 * up to a second. Fails unless we are PID 1.
 */
MUST_CHECK int hold_take(struct err *e);
/* The last continues them, but not those that were stopped already. */
void hold_release(void);
