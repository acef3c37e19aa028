/* The state folder, which only its owner may enter, and sockets inside it. */
#pragma once

#include <limits.h>

#include "base/err.h"

struct home {
	int fd;		     /* or -1 */
	char path[PATH_MAX]; /* absolute, with no links */
};

/*
 * Opens $AIRLOCK_HOME, or else $XDG_STATE_HOME/airlock, or else
 * ~/.local/state/airlock, making it on first use. One that belongs to someone
 * else, or that anyone can write to, is refused; the mode becomes 0700.
 */
MUST_CHECK int home_open(struct home *out, struct err *e);
/* The same for a folder given by name. */
MUST_CHECK int home_open_at(const char *path, struct home *out, struct err *e);
void home_close(struct home *h);

/* Opens a folder inside dir, making it first if need be. Returns its fd. */
MUST_CHECK int home_subfolder(int dir, const char *name, struct err *e);

/*
 * Unix stream sockets in a folder, however long its path. Both return an fd.
 * The listener is non-blocking and replaces whatever had the name. Connecting
 * gives a blocking socket, or ERR_UNAVAILABLE if nobody is listening.
 */
MUST_CHECK int home_listen(int dir, const char *name, struct err *e);
MUST_CHECK int home_connect(int dir, const char *name, struct err *e);
/* A non-blocking one. Fails with EAGAIN if the listener's backlog is full. */
MUST_CHECK int home_connect_now(int dir, const char *name, struct err *e);
