/* From a sandbox's row to its keeper. */
#pragma once

#include "sandbox/resident.h"
#include "server/server.h"
#include "store/sandboxes.h"

/* The policy that its keeper is to enforce, as JSON. */
const char *launch_policy(const struct sandbox_row *row);

/* As resident_start(). */
MUST_CHECK int launch_keeper(const struct server *s,
			     const struct sandbox_row *row,
			     struct resident_launch *out, struct err *e);
