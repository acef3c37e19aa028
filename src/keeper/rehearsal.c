#include "keeper/rehearsal.h"

#include "base/mem.h"

#define REHEARSAL_MS 30000

struct rehearsal {
	struct link_process *process;
	struct timer end;
	void (*on_done)(void *owner);
	void *owner;
};

static void on_end(struct timer *t)
{
	const struct rehearsal *r = CONTAINER_OF(t, struct rehearsal, end);

	r->on_done(r->owner);
}

static void on_output(UNUSED void *owner, UNUSED enum guest_stream stream,
		      UNUSED struct slice data)
{
}

static void on_input_taken(UNUSED void *owner, UNUSED size_t n)
{
}

static void on_modes(UNUSED void *owner, UNUSED uint8_t modes)
{
}

static void on_command_exit(UNUSED void *owner,
			    UNUSED const struct link_exit *exit)
{
}

static void on_command_done(void *owner)
{
	timer_start(&((struct rehearsal *)owner)->end, 0);
}

int rehearsal_start(struct loop *loop, struct link *link, const char *user,
		    void (*on_done)(void *owner), void *owner,
		    struct rehearsal **out, struct err *e)
{
	static const struct link_process_ops ops = {on_output, on_input_taken,
						    on_modes, on_command_exit,
						    on_command_done};
	static const char *const argv[] = {"echo", NULL};
	const struct guest_command command = {
		.argv = (char *const *)argv,
		.user = user,
		.stdio = {STDIO_PIPE, STDIO_PIPE, STDIO_PIPE},
	};
	AUTO(freep) struct rehearsal *r = NEW(struct rehearsal);

	r->on_done = on_done;
	r->owner = owner;
	if (link_spawn(link, &command, &ops, r, &r->process, e) < 0)
		return -1;
	link_input_end(r->process);
	timer_init(&r->end, loop, on_end);
	timer_start(&r->end, REHEARSAL_MS);
	*out = TAKE(r);
	return 0;
}

void rehearsal_free(struct rehearsal *r)
{
	if (r == NULL)
		return;
	timer_stop(&r->end);
	link_process_free(r->process);
	free(r);
}
