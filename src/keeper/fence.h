/*
 * In a fleet a sandbox may act only while its node has a lease, since another
 * node starts it once that has run out. The keeper sees to this by itself: the
 * server may be dead, hung or cut off.
 *
 * When the lease lapses, the gateway is killed, the sandbox is frozen, and the
 * loop stands still, so that nobody is answered. All goes on if the same term
 * is renewed, and the sandbox ends if that term is over. Should the loop be
 * stuck or the keeper stopped, a timer of the kernel's kills the keeper, and so
 * the sandbox and its gateway.
 */
#pragma once

#include "base/err.h"

struct keeper;
struct fence;

/*
 * Comes before the sandbox has a way out, and blocks until there is a lease.
 * Does nothing unless the spec has a term.
 */
MUST_CHECK int fence_start(struct keeper *k, struct err *e);
/* Only once the gateway has gone. NULL is harmless. */
void fence_free(struct fence *f);
