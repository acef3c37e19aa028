#include "server/envd/selection.h"

#include <inttypes.h>
#include <stdio.h>

#include "server/data/keeper.h"
#include "server/field.h"
#include "server/sandboxes.h"

#define JUST_ENDED_MS 30000

int selection_read(struct call *c, const char *name, struct selection *out)
{
	const char *tag = NULL;
	json_t *selector = NULL;

	out->call = c;
	out->pid = -1;
	if (field_object(c, FIELD(name, true), &selector) < 0 ||
	    field_int(c, FIELD("pid", false, 0, UINT32_MAX, selector),
		      &out->pid) < 0 ||
	    field_string(c, FIELD("tag", .min = 1, .in = selector), &tag) < 0)
		return -1;
	if ((out->pid >= 0) == (tag != NULL))
		return call_fail(c, API_INVALID, "%s must have a pid or a tag",
				 name);
	out->tag = tag != NULL ? arena_str(&c->arena, slice_str(tag)) : NULL;
	return 0;
}

void selection_refuse(const struct selection *s, const struct err *e)
{
	if (e != NULL && e->code != ERR_NOT_FOUND)
		keeper_refuse(s->call, e);
	else if (s->tag != NULL)
		call_refuse(s->call, API_NOT_FOUND,
			    "process with tag %s not found", s->tag);
	else
		call_refuse(s->call, API_NOT_FOUND,
			    "process with pid %" PRId64 " not found", s->pid);
}

/* They come oldest first, and one that runs beats any that has ended. */
static void on_process(void *owner, const struct resident_process *p)
{
	struct selection *s = owner;
	bool running = p->phase == PROCESS_RUNNING;
	bool named =
		s->tag != NULL ? strcmp(p->tag, s->tag) == 0 : p->pid == s->pid;

	if (!named || p->pid == 0 ||
	    (!running &&
	     (s->running || (int64_t)p->ended_ms + JUST_ENDED_MS < now_ms())))
		return;
	snprintf(s->session, sizeof(s->session), "%s", p->session);
	s->state = p->attached ? RELAY_ATTACHED : RELAY_DETACHED;
	s->terminal = p->terminal;
	s->running = running;
}

static void on_listed(void *owner, const struct err *e)
{
	struct selection *s = owner;
	bool found = e == NULL && s->session[0] != '\0';

	if (!found)
		selection_refuse(s, e);
	selection_cancel(s);
	s->on_done(s, found);
}

void selection_start(struct selection *s,
		     void (*on_done)(struct selection *s, bool found))
{
	struct resident keeper =
		sandboxes_keeper(s->call->server, s->call->sandbox->id);
	struct resident_query query = {.running = !s->even_ended,
				       .brief = s->tag == NULL};

	s->on_done = on_done;
	s->pending = resident_list(&keeper, &query, on_process, on_listed, s);
}

void selection_cancel(struct selection *s)
{
	resident_call_free(TAKE(s->pending));
}
