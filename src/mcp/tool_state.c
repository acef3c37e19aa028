/* The tools checkpoint and rollback. */
#include <stdio.h>

#include "base/mem.h"
#include "mcp/call.h"

#define START "start" /* the sandbox as it was made */

static const char *const arguments[] = {"name", NULL};

struct save {
	struct checkpoint checkpoint;
	struct resident_saved saved;
};

static void on_saved(void *owner, const struct err *e)
{
	struct call *c = owner;
	const struct save *s = c->state;

	if (e != NULL) {
		call_fail_remote(c, e);
		return;
	}
	AUTO(freep)
	char *text = xasprintf("Saved \"%s\", with %s.", s->checkpoint.name,
			       s->saved.full ? "files and processes"
					     : "files but no processes");

	checkpoints_add(&c->box->checkpoints, &s->checkpoint);
	loop_refresh(c->box->keeper.loop);
	call_answer(c, slice_str(text), S(""));
}

static int checkpoint(struct call *c, struct err *e)
{
	const struct checkpoint *last =
		checkpoints_find(&c->box->checkpoints, NULL);
	struct save *s = c->state = arena_alloc(&c->arena, 1, sizeof(*s));
	const char *name = "";

	if (call_text(c, "name", CHECKPOINT_NAME_LEN, &name, e) < 0)
		return -1;
	if (strcmp(name, START) == 0)
		return err_set(e, ERR_INVALID,
			       "\"" START "\" stands for a fresh sandbox");
	snprintf(s->checkpoint.name, sizeof(s->checkpoint.name), "%s", name);
	if (checkpoints_plan(&c->box->checkpoints, &s->checkpoint, e) < 0)
		return -1;

	struct resident_save how = {s->checkpoint.id,
				    last != NULL ? last->id : NULL,
				    .with_memory = true};

	c->remote =
		resident_save(&c->box->keeper, &how, &s->saved, on_saved, c);
	return 0;
}

const struct tool tool_checkpoint = {"checkpoint", arguments, checkpoint,
				     .is_seen_through = true};

static void on_restarted(void *owner, const struct err *e)
{
	struct call *c = owner;
	const struct checkpoint *to = c->state;
	AUTO(freep)
	char *text =
		e != NULL ? xasprintf("the sandbox did not start: %s", e->text)
			  : xasprintf("Rolled back to \"%s\".",
				      to != NULL ? to->name : START);

	if (e != NULL)
		call_fail(c, text);
	else
		call_answer(c, slice_str(text), S(""));
}

static int refuse_unknown(const struct checkpoints *list, struct err *e)
{
	AUTO(buf_fini) struct buf names = buf_new(sizeof(list->items));

	for (size_t i = list->count; i-- > 0;)
		buf_printf(&names, ", \"%s\"", list->items[i].name);
	return err_set(e, ERR_NOT_FOUND,
		       "no such checkpoint; give one of \"" START "\"%.*s",
		       SLICE_FMT(buf_slice(&names)));
}

/* Everything is discarded only if that is asked for by name. */
static int rollback(struct call *c, struct err *e)
{
	const struct checkpoints *list = &c->box->checkpoints;
	const char *name = NULL;

	if (call_text(c, "name", CHECKPOINT_NAME_LEN, &name, e) < 0)
		return -1;
	const struct checkpoint *to = checkpoints_find(list, name);

	if (to == NULL && !slice_eq(slice_str(name), S(START)))
		return refuse_unknown(list, e);
	c->state = (void *)to;
	box_restart(c->box, to != NULL ? to->id : NULL, on_restarted, c);
	return 0;
}

const struct tool tool_rollback = {"rollback", arguments, rollback,
				   .is_seen_through = true,
				   .starts_afresh = true};
