/*
 * Starts providers for a vault that can no longer run programs. It is a copy of
 * the vault from before any key was read, and is sent nothing but sockets.
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"
#include "base/loop.h"

#define LAUNCHER_AT_ONCE 32 /* providers that the vault may be waiting for */

struct launcher {
	pid_t pid;
	int fd; /* until launcher_attach() */
	struct channel *channel;
	void (*on_lost)(struct launcher *l);
};

/* Comes before the first loop is made. The child never returns. */
MUST_CHECK int launcher_fork(struct launcher *l, struct err *e);
void launcher_attach(struct launcher *l, struct loop *loop,
		     void (*on_lost)(struct launcher *l));
/* Waits for the launcher to end. Providers that are under way carry on. */
void launcher_fini(struct launcher *l);

/* A socket to a new provider, which closes if that cannot start; or -1. */
MUST_CHECK int launcher_start(struct launcher *l, struct err *e);
