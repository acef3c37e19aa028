/* What becomes of a sandbox whose keeper has gone, and what it has lost. */
#include "base/mem.h"
#include "server/lasting/sheet.h"
#include "server/sandboxes.h"

#define ENDED_KEPT_MS (INT64_C(1000) * 86400)

void ending_settle(struct sheet *s, const char *cause)
{
	struct sandbox_row *row = s->row;
	bool worth_keeping =
		row->head != NULL && row->state != SANDBOX_CREATING;

	if (sandbox_is_asleep(row->aim))
		row->deadline_at = 0; /* which may have passed long ago */
	sheet_set_state(s, cause != NULL ? SANDBOX_FAILED : SANDBOX_STOPPED);
	row->failure =
		cause != NULL ? arena_str(s->arena, slice_str(cause)) : NULL;
	if (!worth_keeping &&
	    (row->expires_at == 0 || row->expires_at > s->now + ENDED_KEPT_MS))
		row->expires_at = s->now + ENDED_KEPT_MS;
}

static int note_loss(struct sheet *s, const char *reason, const char *event,
		     struct err *e)
{
	struct sandbox_row *row = s->row;
	struct snapshot_row *head = NULL;

	if (snapshot_row_get(s->db, row->head, s->arena, &head, e) < 0)
		return -1;

	AUTO(json_freep)
	json_t *time = json_time(head != NULL ? head->created_at : 0);
	AUTO(freep)
	char *text =
		head == NULL
			? xasprintf(
				  "%s, and it had no snapshot: its processes and all its changes to files are lost",
				  event)
			: xasprintf(
				  "%s: %s since snapshot %s of %s are lost",
				  event,
				  head->files_only || row->head_files_only
					  ? "its processes, and its changes to files"
					  : "its changes",
				  head->id, json_string_value(time));

	row->loss_reason = reason;
	row->loss = arena_str(s->arena, slice_str(text));
	return 0;
}

/* The time tells one loss of a node from the next. */
static int note_downfall(struct sheet *s, struct err *e)
{
	s->was_lost = s->keeper->lost;
	if (!s->was_lost)
		return note_loss(s, "host_rebooted", "the host was restarted",
				 e);

	AUTO(json_freep) json_t *time = json_time(s->now);
	AUTO(freep)
	char *event = xasprintf("its node was given up at %s",
				json_string_value(time));

	return note_loss(s, LOSS_OF_NODE, event, e);
}

/* As if it had been suspended at its last snapshot. */
static int come_back(struct sheet *s, struct err *e)
{
	const struct operation_row wish = {.kind = OPERATION_RESTORE};
	struct operation_row **last = &s->operations;

	sheet_set_state(s, SANDBOX_SUSPENDED);
	if (note_downfall(s, e) < 0)
		return -1;
	if (s->row->aim != SANDBOX_RUNNING)
		return 0;
	while (*last != NULL)
		last = &(*last)->next;
	return sandboxes_queue(s->db, s->row, &wish, s->arena, last, e);
}

static bool was_told_to_end(const struct sheet *s)
{
	for (const struct operation_row *op = s->operations; op != NULL;
	     op = op->next)
		if (op->kind == OPERATION_KILL ||
		    (op->kind == OPERATION_ROLLBACK &&
		     op->state == OPERATION_RUNNING && op->incarnation == 0))
			return true;
	return false;
}

int ending_note(struct sheet *s, struct err *e)
{
	const struct resident_status *status = &s->keeper->status;
	const struct operation_row *saving = turns_saving(s);
	struct sandbox_row *row = s->row;
	bool unasked = !was_told_to_end(s);

	row->has_keeper = false;
	s->row_changed = true;
	/* The operation that started the keeper, or saved it, does the rest. */
	if (row->state != SANDBOX_RUNNING && row->state != SANDBOX_PAUSED)
		return 0;
	if (saving != NULL && !sheet_reply(s, ORDER_TURN, saving)->failed) {
		/* First of all, as it is what the sandbox comes back from. */
		row->head = saving->snapshot;
		row->head_files_only =
			!sheet_reply(s, ORDER_TURN, saving)->saved.full;
		if (saving->kind == OPERATION_SUSPEND ||
		    saving->kind == OPERATION_STOP)
			return 0;
	}
	if (unasked && status->rebooted)
		return come_back(s, e);
	ending_settle(s, unasked && status->state == RESIDENT_FAILED
				 ? status->cause.text
				 : NULL);
	return note_loss(s, "not_saved",
			 "the sandbox ended without being saved", e);
}
