/*
 * What a request says is to become of a sandbox that nobody uses. Deleting is
 * carried out (server/upkeep.h); one that is to pause or suspend runs on. Each
 * of these restarts the row's idle clock, and a failure is the call's answer.
 */
#pragma once

#include "server/call.h"

/* idle_timeout and idle_action, or auto_lifecycle. */
MUST_CHECK int idle_read_create(struct call *c, struct sandbox_row *row);
/* A value of auto_lifecycle; NULL for none. */
MUST_CHECK int idle_read_lifecycle(struct call *c, json_t *lifecycle,
				   struct sandbox_row *row);
/* The field timeout. */
MUST_CHECK int idle_read_timeout(struct call *c, struct sandbox_row *row);
