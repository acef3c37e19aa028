/*
 * Renews the node's lease, on a thread and a connection of its own, so that no
 * amount of other work can delay that.
 *
 * A lease runs from before the database was asked to renew it. Whoever ends a
 * term has seen it go unrenewed for longer than that on its own clock. So no
 * two clocks are compared, and they need only run at about the same rate.
 */
#pragma once

#include "server/fleet/member.h"

/* For so long must a node's beat be seen unchanged before its term is ended. */
static inline uint64_t pulse_patience_ms(const struct node_row *node)
{
	return (uint64_t)node->lease_ms * 3 / 2;
}

/* Joins, and sets f->pulse. A server that is restarted in time keeps its term.
 */
MUST_CHECK int pulse_start(struct fleet *f, struct err *e);
/* With give_up, ends the term if it has no keeper left. NULL is harmless. */
void pulse_free(struct pulse *p, bool give_up);

/* These are for any thread. The term is empty between two. */
struct node_lease pulse_lease(struct pulse *p);
/* Renews now. */
void pulse_hurry(struct pulse *p);
