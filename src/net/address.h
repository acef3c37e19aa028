/* Between our addresses and the kernel's. */
#pragma once

#include <sys/socket.h>

#include "base/host.h"

union socket_address {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

/* Returns the length to give connect(). */
socklen_t address_to_socket(const struct addr *a, uint16_t port,
			    union socket_address *out);
/* False for NULL, and for a family other than IPv4 and IPv6. */
MUST_CHECK bool address_from_socket(const struct sockaddr *sa,
				    struct addr *out);

/* This machine's addresses as of now, for the caller to free(). */
MUST_CHECK int address_list_own(struct addr **out, size_t *n, struct err *e);
