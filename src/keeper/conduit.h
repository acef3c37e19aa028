/*
 * Lends the link to another process, for one command: on a stream of its own it
 * answers as the guest would. So a terminal that joins runs the same console as
 * any other. Distrusts the stream; the link has checked what the guest says.
 */
#pragma once

#include "keeper/link.h"

struct conduit;

/*
 * Takes fd. The command gets env, which ends with NULL, and user and cwd, which
 * may be NULL. All must outlive the conduit.
 */
MUST_CHECK struct conduit *conduit_new(struct loop *loop, int fd,
				       struct link *link, char *const *env,
				       const char *user, const char *cwd);
/* Kills the command if it still runs, and hangs up. NULL is harmless. */
void conduit_free(struct conduit *c);

/* Signals the command's process group, if there is one. */
void conduit_signal(struct conduit *c, int signo);
