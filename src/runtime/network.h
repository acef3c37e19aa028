/*
 * A sandbox's network: loopback alone, on which every flow to another address
 * is delivered to one of two sockets. There is no route out to get wrong.
 */
#pragma once

#include "base/err.h"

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
