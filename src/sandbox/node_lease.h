/*
 * A node's lease, as its server tells it to its keepers: one link in the state
 * folder, replaced whole at each renewal. Times are of CLOCK_BOOTTIME, which
 * nobody can set and which runs on while the machine sleeps.
 */
#pragma once

#include "base/err.h"

#define NODE_TERM_SIZE 48
#define NODE_PLACE_SIZE 96

struct node_lease {
	/* Names one unbroken membership of the fleet. Empty once it is over. */
	char term[NODE_TERM_SIZE];
	char place[NODE_PLACE_SIZE]; /* the boot and the folder that it is for
				      */
	uint64_t until_ms;
	/* Past until_ms by this much, a keeper that has not obeyed is killed.
	 */
	uint64_t grace_ms;
};

uint64_t node_clock_ms(void);

/* Neither text may hold a space. */
MUST_CHECK int node_lease_write(int home, const struct node_lease *lease,
				struct err *e);
/* False if there is none that we can read. Allocates nothing. */
bool node_lease_read(int home, struct node_lease *out);
