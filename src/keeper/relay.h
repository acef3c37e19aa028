/*
 * The gateway's standard error. It is a pipe, for ours may be a terminal. What
 * comes through is labelled, made printable and, past a limit, dropped.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/loop.h"

#define RELAY_LINE_MAX 1024
#define RELAY_LINES_MAX 200 /* over all of a sandbox's gateways */

/* Embedded in its owner. */
struct relay {
	struct loop *loop;
	struct watch io;
	int fd;
	struct buf line;
	unsigned said;
};

void relay_init(struct relay *r, struct loop *loop);
/* Returns the end of a new pipe that the gateway writes to. */
MUST_CHECK int relay_open(struct relay *r, struct err *e);
/* Says what is left, once the gateway has gone. Idempotent. */
void relay_close(struct relay *r);
