/*
 * The guest's end of the guest protocol. The keeper is trusted, but may be of
 * another version: a frame that makes no sense ends the session, with a reason.
 */
#pragma once

#include <sys/types.h>

#include "base/loop.h"

struct session;

/*
 * Takes stream, and borrows root, the folder beneath which trust is set up.
 * Stops the loop when the keeper leaves or has been told that we give up.
 */
MUST_CHECK struct session *session_new(struct loop *loop, int stream, int root);
void session_free(struct session *s);

/* A child has been reaped: one of the keeper's commands, or an orphan. */
void session_reaped(struct session *s, pid_t pid, int status);

/* A client waits for the roots: see trust_hold(). */
void session_want_trust(struct session *s);
