/*
 * A sandbox's network: loopback, and for a microVM a tap, on which every flow
 * to another address is delivered to one of two sockets. There is no route out
 * to get wrong. Any frame at all may arrive on the tap.
 */
#pragma once

#include "base/err.h"

#define NETWORK_TAP "tap0"

/* As in struct runtime. */
struct network_sockets {
	int tcp_listener;
	int dns_socket;
};

/*
 * Moves the caller to a new network namespace and sets it up. Even after a
 * failure, those of *out that it has set are the caller's to close.
 */
MUST_CHECK int network_enter(struct network_sockets *out, struct err *e);

/*
 * The same for a microVM. Returns the tap, which outlives that descriptor: once
 * it is closed, an owner set with TUNSETOWNER may open NETWORK_TAP.
 */
MUST_CHECK int network_enter_tap(struct network_sockets *out, struct err *e);
