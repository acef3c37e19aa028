#include "server/e2b_templates/startup.h"

#include "image/start.h"
#include "image/template.h"
#include "server/data/keeper.h"
#include "server/sandboxes.h"

#define COMPLAINT_MAX 500

struct starting {
	struct call *call;
	const char *sandbox_id;
	void (*next)(struct call *c);
	struct resident_call *pipe;
	struct resident_exit exit;
	struct buf complaint;
	char room[COMPLAINT_MAX];
};

static const char *keep(struct call *c, const char *text)
{
	return text != NULL ? arena_str(&c->arena, slice_str(text)) : NULL;
}

void startup_size(struct call *c, const char *name, struct sandbox_row *wish)
{
	AUTO(template_freep) struct template *t = NULL;
	struct err ignored; /* the create will say */

	if (template_open(&c->server->settings->home, c->principal.tenant, name,
			  &t, &ignored) < 0 ||
	    t == NULL)
		return;
	if (wish->vcpu == 0)
		wish->vcpu = t->manifest.service.cpus;
	if (wish->memory_mib == 0)
		wish->memory_mib = t->manifest.service.memory_mib;
}

int startup_read(struct call *c, struct startup **out)
{
	AUTO(template_freep) struct template *t = NULL;

	*out = arena_alloc(&c->arena, 1, sizeof(**out));
	if (template_open(&c->server->settings->home,
			  c->sandbox->template_tenant,
			  c->sandbox->template_digest, &t, &c->error) < 0)
		return call_failed(c);
	if (t != NULL)
		**out = (struct startup){keep(c, t->manifest.user),
					 keep(c, t->manifest.service.start),
					 keep(c, t->manifest.service.ready)};
	return 0;
}

static void on_output(void *owner, UNUSED enum guest_stream stream,
		      UNUSED uint64_t seq, struct slice data)
{
	struct starting *s = owner;

	buf_put(&s->complaint,
		slice_head(data, COMPLAINT_MAX - buf_len(&s->complaint)));
}

static void on_exited(void *owner, const struct resident_exit *exit)
{
	((struct starting *)owner)->exit = *exit;
}

static void on_gone(void *owner)
{
	resident_call_free(TAKE(((struct starting *)owner)->pipe));
}

static void on_done(void *owner, const struct err *e)
{
	struct starting *s = owner;
	struct call *c = s->call;

	resident_call_free(TAKE(s->pipe));
	if (e == NULL && s->exit.status == 0) {
		call_continue(c, NULL, s->next);
		return;
	}
	if (e != NULL)
		keeper_refuse(c, e);
	else if (s->exit.timed_out)
		call_refuse(
			c, API_INVALID,
			"the template's ready command has not succeeded in %d seconds",
			START_MS / 1000);
	else
		call_refuse(c, API_INVALID, "the template did not start: %.*s",
			    SLICE_FMT(buf_slice(&s->complaint)));
	sandboxes_destroy(c->server, s->sandbox_id);
	call_continue(c, NULL, s->next);
}

void startup_run(struct call *c, const char *sandbox_id,
		 const struct startup *what, void (*next)(struct call *c))
{
	static const struct call_events events = {on_gone, .persists = true};
	static const struct resident_stream_ops ops = {
		.on_output = on_output,
		.on_exit = on_exited,
		.on_done = on_done,
	};
	const char *argv[START_ARGC + 1];

	if (what->start == NULL && what->ready == NULL) {
		call_continue(c, NULL, next);
		return;
	}
	start_command(what->start, what->ready, argv);

	struct resident keeper = sandboxes_keeper(c->server, sandbox_id);
	struct resident_command command = {
		.argv = (char *const *)argv,
		.user = what->user,
		.timeout_ms = START_MS,
	};
	struct starting *s = arena_alloc(&c->arena, 1, sizeof(*s));

	*s = (struct starting){c, sandbox_id, next};
	s->complaint = buf_over(s->room, sizeof(s->room));
	call_hold(c, &events, s);
	s->pipe = resident_pipe(&keeper, &command, &ops, s);
}
