/*
 * The guardrails: addresses that no policy can open, because they lead to this
 * machine or its private networks. Pure. Addresses come from guests and DNS.
 */
#pragma once

#include "net/config.h"

struct guard {
	const struct net_patterns *grants; /* where the operator lifts them */
	const struct addr *own;		   /* this machine's addresses */
	size_t nown;
};

/*
 * Judges one address of a destination. Returns NULL if it may be dialled, or
 * else what it is, such as "a loopback address".
 */
const char *guard_refuses(const struct guard *g, const struct endpoint *to,
			  const struct addr *a);
