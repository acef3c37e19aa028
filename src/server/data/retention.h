/*
 * How many sessions a sandbox keeps. Old ones that have ended make way for new
 * ones, and only the keeper knows whether a command has.
 */
#pragma once

#include "server/data/session.h"

/* In work(), before a session is added. A failure is the call's answer. */
MUST_CHECK int retention_admit(struct call *c, struct session_grant *g);

/*
 * For then(), once the session has been added: makes room if that is due, and
 * then runs next() as then() itself is run.
 */
void retention_apply(struct call *c, const struct session_grant *g,
		     void (*next)(struct call *c));
