#include "server/tasks/output.h"

#include "base/mem.h"
#include "server/tasks/language.h"

static int on_record(void *owner, struct record *r)
{
	struct task_output *o = owner;

	o->found = true;
	if (r->type == RECORD_DATA)
		buf_put(&o->bytes, rd_rest(&r->body));
	return r->type == RECORD_DATA || r->type == RECORD_SIZE ? 0 : -1;
}

static void on_end(void *owner, const struct service_failure *f)
{
	struct task_output *o = owner;
	bool none = f != NULL && f->kind == API_NOT_FOUND && !f->of_keeper;

	o->on_done(o, f == NULL || none ? NULL : &f->cause);
}

void task_output_fetch(struct task_output *o, struct server *s,
		       const char *sandbox_id,
		       void (*on_done)(struct task_output *o,
				       const struct err *e))
{
	static const struct service_ops ops = {on_record, on_end};
	AUTO(freep) char *length = xasprintf("%zu", TASK_OUTPUT_MAX + 1);
	const char *argv[] = {"read", TASK_OUTPUT_PATH, "0", length, NULL};

	o->bytes = buf_new(TASK_OUTPUT_MAX);
	o->on_done = on_done;
	o->read = service_start(s, sandbox_id, NULL, argv, &ops, o);
}

void task_output_cancel(struct task_output *o)
{
	service_free(TAKE(o->read));
}
