#include "server/data/processes.h"

#include <signal.h>

#include "server/data/keeper.h"
#include "server/data/stats.h"
#include "server/field.h"
#include "server/sandboxes.h"

#define PAGE_TEXT_MAX MIB /* of commands; the page ends with what passes it */

struct listing {
	struct page page;
	size_t text_len;
};

const char *process_exit_name(const struct resident_exit *exit)
{
	if (exit->timed_out)
		return "timed_out";
	return exit->end == END_KILLED ? "signaled" : "exited";
}

static json_t *text_or_null(const char *text)
{
	return json_text(text[0] != '\0' ? text : NULL);
}

static json_t *process_json(const struct resident_process *p)
{
	json_t *argv = json_array();

	for (char *const *arg = p->argv; arg != NULL && *arg != NULL; arg++)
		json_array_append_new(argv, json_text(*arg));

	json_t *process =
		json_pack("{ss sI so so so so}", "process_id", p->session,
			  "pid", (json_int_t)p->pid, "command", argv, "cwd",
			  text_or_null(p->cwd), "user", text_or_null(p->user),
			  "tag", text_or_null(p->tag));
	if (p->phase == PROCESS_EXITED)
		json_object_update_new(
			process,
			json_pack("{ss si ss so so}", "state", "exited",
				  "exit_code", p->exit.status, "exit_status",
				  process_exit_name(&p->exit), "signal",
				  json_count(p->exit.signal), "ended_at",
				  json_time((int64_t)p->ended_ms)));
	return process;
}

static int list(struct call *c)
{
	struct listing *l = arena_alloc(&c->arena, 1, sizeof(*l));

	c->state = l;
	if (keeper_require(c) < 0 || page_begin(c, &l->page) < 0)
		return -1;
	return page_id(c, &l->page, "proc_");
}

static void on_listed(void *owner, const struct resident_process *p)
{
	struct call *c = ((struct question *)owner)->call;
	struct listing *l = c->state;

	if (!page_add(c, &l->page, p->session, process_json(p))) {
		question_done(owner, NULL);
		return;
	}
	for (char *const *arg = p->argv; *arg != NULL; arg++)
		l->text_len += strlen(*arg) + sizeof(*arg);
	if (l->text_len > PAGE_TEXT_MAX)
		l->page.limit = json_array_size(l->page.data);
}

static void ask_list(struct call *c)
{
	const struct listing *l = c->state;
	struct resident_query query = {.after = l->page.after, .running = true};
	struct question *q = question_begin(c, question_finish);

	q->pending =
		resident_list(&q->keeper, &query, on_listed, question_done, q);
}

static void then_list(struct call *c)
{
	sandboxes_when_running(c, ask_list);
}

static const char *process_id(struct call *c)
{
	return call_parameter(c, "process_id");
}

static int get(struct call *c)
{
	const char *id;

	return call_id(c, "process_id", "proc_", &id) < 0 ? -1
							  : keeper_require(c);
}

static void on_found(void *owner, const struct resident_process *p)
{
	if (p->phase != PROCESS_RESERVED)
		call_answer(((struct question *)owner)->call, 200,
			    process_json(p));
}

static void finish_found(struct call *c, const struct err *e)
{
	if (e != NULL ? e->code == ERR_NOT_FOUND : c->answer == NULL) {
		call_refuse(
			c, API_NOT_FOUND,
			"the sandbox is not running %s: a process starts when its session is first attached",
			process_id(c));
		e = NULL;
	}
	question_finish(c, e);
}

static void ask_one(struct call *c)
{
	struct question *q = question_begin(c, finish_found);

	q->pending = resident_list(&q->keeper,
				   &(struct resident_query){process_id(c)},
				   on_found, question_done, q);
}

static void then_get(struct call *c)
{
	sandboxes_when_running(c, ask_one);
}

static int prepare_signal(struct call *c, int64_t signo)
{
	int *kept = arena_alloc(&c->arena, 1, sizeof(*kept));
	const char *id;

	*kept = (int)signo;
	c->state = kept;
	if (call_id(c, "process_id", "proc_", &id) < 0 ||
	    sandboxes_use_for_command(c) < 0)
		return -1;
	return call_answer(c, 200, json_pack("{sb}", "ok", true));
}

static int kill_process(struct call *c)
{
	return prepare_signal(c, SIGKILL);
}

static int signal_process(struct call *c)
{
	int64_t signo = 0;

	if (field_int(c, FIELD("signal", true, 1, RESIDENT_SIGNAL_MAX),
		      &signo) < 0)
		return -1;
	return prepare_signal(c, signo);
}

static void send_signal(struct call *c)
{
	struct question *q = question_begin(c, finish_found);

	q->pending = resident_kill(&q->keeper, process_id(c), *(int *)c->state,
				   question_done, q);
}

static void then_signal(struct call *c)
{
	sandboxes_when_running(c, send_signal);
}

#define PROCESS "/v1/sandboxes/{id}/processes/{process_id}"

const struct route process_routes[] = {
	{"GET", "/v1/sandboxes/{id}/processes", ACCESS_KEY, .of_sandbox = true,
	 .work = list, .then = then_list},
	{"GET", PROCESS, ACCESS_KEY, .of_sandbox = true, .work = get,
	 .then = then_get},
	{"POST", PROCESS ":kill", ACCESS_KEY, .of_sandbox = true,
	 .work = kill_process, .then = then_signal},
	{"POST", PROCESS ":signal", ACCESS_KEY, BODY_JSON, .of_sandbox = true,
	 .work = signal_process, .then = then_signal},
	{"GET", "/v1/sandboxes/{id}/stats", ACCESS_KEY, .of_sandbox = true,
	 .work = keeper_require, .then = stats_once},
	{"GET", "/v1/sandboxes/{id}/metrics-stream", ACCESS_KEY,
	 .of_sandbox = true, .work = keeper_require, .then = stats_stream},
	{0},
};
