/*
 * One session's snapshots, which go when it does. While it has any, it holds a
 * lock on mcp/SANDBOX in the state folder, so a later session can tell that it
 * was killed and remove them. These calls block.
 */
#pragma once

#include "sandbox/snapshot.h"
#include "sandbox/spec.h"

#define CHECKPOINTS_MAX 32
#define CHECKPOINT_NAME_LEN 64

struct checkpoint {
	char name[CHECKPOINT_NAME_LEN + 1];
	char id[SNAPSHOT_ID_LEN + 1];
};

struct checkpoints {
	const struct spec *spec;
	int lock; /* or -1 */
	unsigned made;
	struct checkpoint items[CHECKPOINTS_MAX]; /* the oldest first */
	size_t count;
};

/* Also removes what killed sessions have left. spec must outlive c. */
void checkpoints_init(struct checkpoints *c, const struct spec *spec);
/* Removes them all from the store. */
void checkpoints_fini(struct checkpoints *c);

/* NULL if there is none. With no name, the newest. */
const struct checkpoint *checkpoints_find(const struct checkpoints *c,
					  const char *name);

/* Picks the id for one, if there is room, and a name if out->name is empty. */
MUST_CHECK int checkpoints_plan(struct checkpoints *c, struct checkpoint *out,
				struct err *e);
/* Lists it once it is saved, in place of any with the same name. */
void checkpoints_add(struct checkpoints *c, const struct checkpoint *saved);
