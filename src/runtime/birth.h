/*
 * A copy of the keeper that is born in new namespaces, sets them up, reports
 * and executes a program. Nothing untrusted runs until it has.
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"

#define BIRTH_FDS_MAX 4

struct birth_report {
	bool failed;
	bool by_restriction; /* probably: see runtime/restriction.h */
	struct err error;
};

MUST_CHECK int birth_pair(int type, int *ours, int *theirs, struct err *e);

/* As fork(), with these CLONE_NEW* flags, into a v2 cgroup unless it is -1. */
MUST_CHECK pid_t birth_fork(uint64_t namespaces, int cgroup, int *pidfd,
			    struct err *e);

/*
 * Unless *pid is 0: kills the child, waits until all its pid namespace has
 * gone, and sets *pid to 0.
 */
void birth_end(pid_t *pid, int pidfd, int *status);

/* In the child: reports on a packet socket. Returns -1 and errno. */
int birth_send(int socket, const struct birth_report *report, const int *fds,
	       size_t count);

/*
 * Reads reports until the child has closed its end, as executing does. A good
 * one carries `count` descriptors, which are the caller's even after a failure.
 */
MUST_CHECK int birth_await(int socket, int *fds, size_t count, struct err *e);

/* In the child: keeps only these of the first 32 capabilities, for good. */
MUST_CHECK int birth_drop_capabilities(uint32_t kept, struct err *e);

/* In the child: makes the working folder the root, and drops the old one. */
MUST_CHECK int birth_leave_host(struct err *e);

/* Handlers do not survive execve(), but the mask and what is ignored do. */
void birth_reset_signals(void);
