/* The server's hold on its state folder: the lock, and the one connection that
 * its workers share. */
#pragma once

#include "server/server.h"

MUST_CHECK int database_open(const struct settings *s, struct database **out,
			     struct err *e);
/* NULL is harmless. */
void database_close(struct database *d);
