/* Finds sandboxes another holder. Each is the work of a transaction. */
#pragma once

#include "store/db.h"

/* Places some whose holder's term is over. */
MUST_CHECK int moves_adopt(struct db *db, void *fleet, struct err *e);
/*
 * Takes this node's a step on their way: those that run are suspended, with a
 * wake queued behind, and those with no keeper are handed on.
 */
MUST_CHECK int moves_drain(struct db *db, void *fleet, struct err *e);
