#include "server/data/states.h"

#include "server/data/keeper.h"
#include "server/data/live.h"

/* Stands in c->state while the keeper is asked. */
struct showing {
	void *state;
	const struct session_row *rows;
	void (*next)(struct call *c);
};

/* In the answer's object for the row at that place, as far as it has them. */
static void show(const struct call *c, size_t index, const char *state,
		 int64_t attachments)
{
	const json_t *page = json_object_get(c->answer, "data");
	json_t *shown = page != NULL ? json_array_get(page, index) : c->answer;
	AUTO(json_freep)
	json_t *fields = json_pack("{ss sI}", "state", state, "reconnect_count",
				   (json_int_t)MAX(attachments - 1, 0));

	json_object_update_existing(shown, fields);
}

void states_show_new(struct call *c)
{
	show(c, 0, "pending", 0);
}

/* A command is closed unless its keeper says otherwise. */
static const char *state_of(const struct call *c, const struct session_row *row)
{
	if (row->revoked)
		return "revoked";
	if (c->sandbox->state == SANDBOX_CREATING)
		return "pending";
	/*
	 * Which of them still run is in the snapshot, and known once it wakes.
	 */
	if (c->sandbox->state == SANDBOX_SUSPENDED && session_is_command(row) &&
	    !c->sandbox->head_files_only)
		return "reconnecting";
	if (c->sandbox->state > SANDBOX_SUSPENDED || session_is_command(row))
		return "closed";
	if (live_has(row->id))
		return "open";
	if (row->token_expires_at <= now_ms())
		return "closed";
	return row->attachments > 0 ? "reconnecting" : "pending";
}

static bool is_kept(const struct session_row *row)
{
	return session_is_command(row) && !row->revoked;
}

static void on_process(void *owner, const struct resident_process *p)
{
	const struct call *c = ((struct question *)owner)->call;
	const struct showing *s = c->state;
	const char *state = p->phase == PROCESS_RESERVED ? "pending"
			    : p->phase == PROCESS_EXITED ? "closed"
			    : p->attached		 ? "open"
							 : "reconnecting";
	size_t index = 0;

	for (const struct session_row *row = s->rows; row != NULL;
	     row = row->next, index++)
		if (is_kept(row) && session_ids_match(row->id, p->session))
			show(c, index, state, p->attachments);
}

static void on_listed(struct call *c, const struct err *e)
{
	const struct showing *s = c->state;

	c->state = s->state;
	if (keeper_is_broken(e))
		question_finish(c, e);
	else
		call_continue(c, NULL, s->next);
}

static void ask_keeper(struct call *c, const struct session_row *rows,
		       void (*next)(struct call *c))
{
	struct showing *s = arena_alloc(&c->arena, 1, sizeof(*s));
	struct question *q = question_begin(c, on_listed);
	char id[ID_SIZE];
	struct resident_query query = {
		rows->next == NULL ? session_process_id(rows, id) : NULL,
		.brief = true};

	*s = (struct showing){c->state, rows, next};
	c->state = s;
	q->pending =
		resident_list(&q->keeper, &query, on_process, question_done, q);
}

void states_show(struct call *c, const struct session_row *rows,
		 void (*next)(struct call *c))
{
	bool any_kept = false;
	size_t index = 0;

	for (const struct session_row *row = rows; row != NULL;
	     row = row->next) {
		show(c, index++, state_of(c, row), row->attachments);
		any_kept |= is_kept(row);
	}
	if (any_kept && (c->sandbox->state == SANDBOX_RUNNING ||
			 c->sandbox->state == SANDBOX_PAUSED))
		ask_keeper(c, rows, next);
	else if (next != NULL)
		next(c);
}
