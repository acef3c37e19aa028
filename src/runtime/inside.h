/*
 * The first process of a sandbox, from its birth in new namespaces until it
 * executes the guest. It is a copy of the keeper, and nothing else is inside
 * yet.
 */
#pragma once

#include "runtime/cgroup.h"
#include "runtime/network.h"
#include "runtime/rootfs.h"

struct inside {
	struct ids ids;
	struct rootfs rootfs;
	const struct cgroups *cgroups;
	uint32_t pids; /* a limit that no cgroup enforces, or 0 */
	int stream;    /* the guest's end */
	int report;    /* a packet socket to the keeper */
};

/*
 * Unless the ids are IDS_OWN, waits on `report` for a byte that says they are
 * mapped. Sends on it a struct birth_report: on failure, and with the
 * descriptors of struct network_sockets when all is ready. Executing the guest
 * closes it.
 */
NORETURN void inside_main(struct inside *in);
