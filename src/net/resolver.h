/*
 * Finds a host's addresses without blocking, in /etc/hosts and then in DNS. No
 * search domain is ever appended. The answers are not judged here.
 */
#pragma once

#include "base/host.h"
#include "base/loop.h"

#define LOOKUP_ADDRS_MAX 128 /* more is an error: none may go unchecked */

struct resolver;

/* Does no work yet. server, copied, has port 0 for the system's resolvers. */
MUST_CHECK struct resolver *resolver_new(struct loop *loop,
					 const struct endpoint *server);
/* Cancel its lookups first. NULL is harmless. */
void resolver_free(struct resolver *r);

/* Embedded in its owner. A zeroed one is idle. */
struct lookup {
	struct addr addrs[LOOKUP_ADDRS_MAX];
	size_t naddrs;	  /* 0 after a failure */
	struct err error; /* which is then this */

	struct lookup_ticket *ticket;
	struct deferred report;
	void (*on_done)(struct lookup *l);
};

/* An address stands for itself. on_done may free or restart the lookup. */
void lookup_start(struct lookup *l, struct resolver *r, const struct host *host,
		  void (*on_done)(struct lookup *l));
void lookup_cancel(struct lookup *l);
