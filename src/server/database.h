/* The server's hold on its state folder: the lock, and the one connection that
 * its workers share. */
#pragma once

#include "server/server.h"

MUST_CHECK int database_open(const struct settings *s, struct database **out,
			     struct err *e);
/*
 * Whether a commit has failed since the last call. It may have happened all the
 * same, and then nobody has acted on what it recorded.
 */
bool database_take_doubt(struct database *d);
/* NULL is harmless. */
void database_close(struct database *d);
