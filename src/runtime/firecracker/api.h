/* Firecracker's API socket, while the machine is being started. */
#pragma once

#include "runtime/vm/vm.h"

/* In the VMM's root. */
#define API_SOCKET "api.sock"

/* Waits until the VMM listens, and returns a descriptor. */
MUST_CHECK int api_connect(struct vm *vm, struct err *e);

/* PUTs a JSON body, given as for printf(), and waits for success. */
MUST_CHECK int api_put(struct vm *vm, int api, const char *path, struct err *e,
		       const char *fmt, ...) PRINTF(5, 6);
