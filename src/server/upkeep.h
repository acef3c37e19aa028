/* What the server does unasked: takes over from the last one, and expires
 * things. */
#pragma once

#include "server/server.h"

struct upkeep;

/*
 * Blocks while it reads the database. parts ends in NULL, and must outlive it.
 */
MUST_CHECK int upkeep_start(struct server *s, const struct part *const *parts,
			    struct upkeep **out, struct err *e);
/* Blocks until the workers are idle. NULL is harmless. */
void upkeep_free(struct upkeep *u);
