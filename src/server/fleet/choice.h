/* Which node a sandbox should be on. Call these in a transaction. */
#pragma once

#include "server/fleet/member.h"

struct choice {
	struct db *db;
	struct arena *arena;
	struct node_need need;
	bool stays; /* on need.first if that has room, though others have more
		     */

	/* The outcome: the best of the suitable nodes, or NULL. */
	struct node_row *node;
	bool has_room;
};

/* What the row asks of a node, by its template's digest if it has one. */
MUST_CHECK int choice_describe(const struct server *s, struct choice *c,
			       const struct sandbox_row *row, struct err *e);
MUST_CHECK int choice_make(struct choice *c, struct err *e);
/* For when none is suitable: any that takes sandboxes, to say what it lacks. */
MUST_CHECK int choice_make_do(struct choice *c, struct err *e);

/* What it counts for against a node's memory. */
int64_t choice_memory_mib(const struct server *s,
			  const struct sandbox_row *row);
