/* The confinement of a process that parses hostile bytes next to secrets. */
#pragma once

#include "base/err.h"

struct jail_limits {
	size_t memory_bytes; /* not applied under AddressSanitizer */
	unsigned descriptors;
};

/*
 * Confines the calling process, which must have one thread, for good: no
 * privilege, no files, no network of its own, no core dumps or tracing, and a
 * seccomp allow list. What is left is memory, time, randomness, an event loop,
 * and accepting, reading, writing and closing on the descriptors that it holds
 * or is passed. It dies with its parent. After a failure the caller must exit.
 */
MUST_CHECK int jail_enter(const struct jail_limits *limits, struct err *e);
