/* Firecracker's API socket. What it answers is not trusted. */
#pragma once

#include "runtime/vm/vm.h"

/* In the VMM's root. */
#define API_SOCKET "api.sock"

/* Waits until the VMM listens, and returns a descriptor. */
MUST_CHECK int api_connect(struct vm *vm, struct err *e);

/* PUTs a JSON body, given as for printf(), and waits for success. */
MUST_CHECK int api_put(struct vm *vm, int api, const char *path, struct err *e,
		       const char *fmt, ...) PRINTF(5, 6);
MUST_CHECK int api_patch(struct vm *vm, int api, const char *path,
			 struct err *e, const char *fmt, ...) PRINTF(5, 6);

/* Sets the version in vm->stamp. Ask before the guest first runs. */
MUST_CHECK int api_learn_version(struct vm *vm, int api, struct err *e);
