/* The confinement of a process that parses hostile bytes next to secrets. */
#pragma once

#include "base/err.h"

/*
 * The one descriptor left to sendmsg(): a UDP socket, which cannot be closed.
 */
#define JAIL_UDP_FD 5
#define JAIL_DESCRIPTORS_MAX 65536

struct jail_limits {
	size_t memory_bytes; /* not applied under AddressSanitizer */
	unsigned descriptors;
};

/*
 * Confines the calling process, which must have one thread, for good: no
 * privilege, no files, no network of its own, no core dumps or tracing, and a
 * seccomp allow list. What is left is memory, time, randomness, an event loop,
 * and accepting, reading, writing and closing on the descriptors that it holds
 * or is passed. It can pass none on. Where the kernel has Landlock, that denies
 * files, TCP and signals a second time. It dies with its parent. After a
 * failure the caller must exit.
 */
MUST_CHECK int jail_enter(const struct jail_limits *limits, struct err *e);

/* The same with no UDP socket: /dev/null takes the place of JAIL_UDP_FD. */
MUST_CHECK int jail_enter_sendless(const struct jail_limits *limits,
				   struct err *e);

/*
 * Less, for a process that keeps its files: it can never again execute a
 * program, trace a process, or make a socket other than a Unix pair.
 */
MUST_CHECK int jail_enter_daemon(struct err *e);

struct sock_filter;

/* Adds a seccomp filter to the calling thread, for good. */
MUST_CHECK int jail_load_filter(const struct sock_filter *filter,
				unsigned short len, struct err *e);
