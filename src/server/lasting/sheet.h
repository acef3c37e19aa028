/* What the parts of a round share during its transaction. */
#pragma once

#include "server/launch.h"
#include "server/round.h"
#include "store/snapshots.h"

struct sheet {
	struct round *round;
	struct keeper_facts *keeper;
	struct arena *arena;
	struct db *db;
	int64_t now;
	struct sandbox_row *row;
	struct operation_row *operations; /* unfinished, oldest first */
	bool row_changed, state_changed;
	bool was_lost; /* its keeper has just been found gone with its node */
	bool durable;  /* what has changed is to outlast a loss of power */
	const struct operation_row *starting; /* awaits a keeper, from this: */
	struct launch_source source;
};

static inline void sheet_set_state(struct sheet *s, enum sandbox_state state)
{
	s->state_changed |= s->row->state != state;
	s->row_changed |= s->state_changed;
	s->row->state = state;
}

/* The keeper's reply to that operation's order; or NULL as yet. */
static inline const struct reply *sheet_reply(const struct sheet *s,
					      enum order_kind kind,
					      const struct operation_row *op)
{
	const struct reply *r = &s->keeper->replies[kind];

	return r->has_come && strcmp(r->operation, op->id) == 0 ? r : NULL;
}

/* lasting/turns.c: takes each operation as far as it can go for now. */
MUST_CHECK int turns_advance(struct sheet *s, struct err *e);
/* The operation whose save the keeper has been told to make; or NULL. */
const struct operation_row *turns_saving(const struct sheet *s);

#define LOSS_OF_NODE "node_lost"

/* lasting/ending.c: records that the keeper has gone. */
MUST_CHECK int ending_note(struct sheet *s, struct err *e);
/* The sandbox has stopped or failed. `cause` is NULL for the first. */
void ending_settle(struct sheet *s, const char *cause);
