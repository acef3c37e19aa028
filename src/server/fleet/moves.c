#include "server/fleet/moves.h"

#include "server/fleet/choice.h"
#include "server/fleet/pulse.h"
#include "server/sandboxes.h"

#define SUSPEND_RETRY_MS 5000

static int choose_for(const struct fleet *f, struct choice *c, const char *id,
		      struct sandbox_row **row, struct err *e)
{
	if (sandbox_row_get(c->db, id, c->arena, row, e) < 0 ||
	    choice_describe(f->server, c, *row, e) < 0)
		return -1;
	return choice_make(c, e);
}

/* Each goes somewhere, room or none, or nobody could even delete it. */
int moves_adopt(struct db *db, void *fleet, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct sandbox_row *next = NULL, *row = NULL;

	if (holdings_orphaned(db, &a, &next, e) < 0)
		return -1;
	for (; next != NULL; next = next->next) {
		struct choice c = {db, &a};

		if (choose_for(fleet, &c, next->id, &row, e) < 0 ||
		    (c.node == NULL && choice_make_do(&c, e) < 0))
			return -1;
		if (c.node == NULL)
			return 0;
		if (holding_move(db, row->id, c.node->term, e) < 0)
			return -1;
	}
	return 0;
}

static int send_to_sleep(struct db *db, struct sandbox_row *row,
			 struct arena *a, struct err *e)
{
	const struct operation_row suspend = {.kind = OPERATION_SUSPEND};
	const struct operation_row wake = {.kind = OPERATION_WAKE};
	bool runs = row->aim == SANDBOX_RUNNING;
	struct operation_row *op = NULL;

	if (operation_row_unfinished(db, row->id, a, &op, e) < 0)
		return -1;
	while (op != NULL && op->kind != OPERATION_SUSPEND)
		op = op->next;
	if (op != NULL || (!runs && row->aim != SANDBOX_PAUSED))
		return 0;
	if (sandboxes_queue(db, row, &suspend, a, &op, e) < 0)
		return -1;
	return runs ? sandboxes_queue(db, row, &wake, a, &op, e) : 0;
}

static int drain_one(const struct fleet *f, struct choice *c, const char *id,
		     struct err *e)
{
	struct sandbox_row *row = NULL;

	if (choose_for(f, c, id, &row, e) < 0)
		return -1;
	/* With nowhere to go it runs on, unless the node will not. */
	if (row->has_keeper)
		return c->has_room || fleet_is_departing(f)
			       ? send_to_sleep(c->db, row, c->arena, e)
			       : 0;

	bool rests = row->aim != SANDBOX_RUNNING;
	if (rests && c->node == NULL && choice_make_do(c, e) < 0)
		return -1;
	if (c->node == NULL || fleet_is_self(f, c->node) ||
	    (!rests && !c->has_room))
		return 0;
	folder_unpin(f->server->settings->home.fd, id);
	return holding_move(c->db, id, c->node->term, e) < 0 ? -1 : 0;
}

int moves_drain(struct db *db, void *fleet, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	const struct fleet *f = fleet;
	const struct node_lease lease = pulse_lease(f->pulse);
	struct sandbox_row *next = NULL;

	if (holdings_to_drain(db, lease.term, now_ms() - SUSPEND_RETRY_MS, &a,
			      &next, e) < 0)
		return -1;
	for (; next != NULL; next = next->next)
		if (drain_one(f, &(struct choice){db, &a}, next->id, e) < 0)
			return -1;
	return 0;
}
