/*
 * Connects to whichever of some addresses answers first, as in RFC 8305: IPv6
 * and IPv4 in turn, each a moment after the last or as soon as that one fails.
 * Judges nothing, and has no deadline: both are the caller's job.
 */
#pragma once

#include "base/host.h"
#include "base/loop.h"

#define RACE_ADDRS_MAX 8 /* any further ones are not tried */

struct race_attempt {
	struct race *race;
	struct addr addr;
	struct watch io;
	int fd;
};

/* Embedded in its owner. A zeroed one is idle. */
struct race {
	/* or after a failure, the one that error is about */
	struct addr winner;
	struct err error;

	struct loop *loop;
	struct race_attempt attempts[RACE_ADDRS_MAX];
	size_t nattempts, started, failed;
	uint16_t port;
	struct timer next;
	void (*on_done)(struct race *r, int fd);
};

/* on_done takes a non-blocking socket, or gets -1. It may free the race. */
void race_start(struct race *r, struct loop *loop, const struct addr *addrs,
		size_t naddrs, uint16_t port,
		void (*on_done)(struct race *r, int fd));
void race_cancel(struct race *r);
