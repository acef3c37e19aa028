/* Starting our own helper programs, which inherit nothing by accident. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/err.h"

#define SPAWN_FDS_MAX 16
#define SPAWN_NULL (-1) /* in a list of descriptors: /dev/null */

/* A process of ours. pidfd is readable once it has exited. */
struct child {
	pid_t pid;
	int pidfd; /* -1 when there is no child */
};

/* Looks beside this executable, then in ../libexec/airlock; never in PATH. */
MUST_CHECK int spawn_find(const char *program, char path[static PATH_MAX],
			  struct err *e);

/*
 * Starts the helper named by argv[0], which ends in NULL. fds[i], borrowed,
 * becomes its descriptor i, and it has no others. It runs in / and in a new
 * session, with default signal handling and spawn_environment().
 */
MUST_CHECK int spawn(const char *const argv[], const int fds[], size_t nfds,
		     struct child *out, struct err *e);

/* Empty, but for the sanitizers' options in a build that has them. */
char *const *spawn_environment(void);

/* Sends SIGKILL. Harmless when there is no child. */
void child_kill(const struct child *c);

/*
 * Waits for the exit and forgets the child. Returns its status as a shell
 * would (128 + n for signal n), or -1 if there is none to be had.
 */
int child_reap(struct child *c);
