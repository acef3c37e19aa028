/*
 * Warm pools: sandboxes that are prepared before anyone asks, and have no
 * policy and run nothing until one is bound to a row. None outlives the server
 * unbound, and none serves twice.
 */
#pragma once

#include "server/server.h"
#include "store/sandboxes.h"

extern const struct part pool_part;

/*
 * For any thread. If a prepared sandbox fits a new row that has been placed,
 * sets it aside, and changes the row's id to one that names its folder.
 */
void pool_claim(const struct server *s, struct sandbox_row *row,
		struct arena *a);
/*
 * For any thread. While this holds, start no keeper for that id and watch none:
 * call pool_bind(). When it ceases to, the sandbox is reviewed.
 */
bool pool_holds(const struct server *s, const char *id);

/* On the loop. Repeating it does nothing. */
void pool_bind(struct server *s, const struct sandbox_row *row,
	       const char *term);
