#include "server/tasks/task.h"

#include "base/mem.h"
#include "http/sse.h"
#include "server/data/base64.h"
#include "server/sandboxes.h"
#include "server/tasks/actions.h"
#include "server/tasks/result.h"

/* After the timeout or the exit, for a guest that no longer plays its part. */
#define GRACE_MS 10000
#define INPUT_MAX RESIDENT_UNSENT_MAX
#define UNREAD_ACTIONS_MAX (8 * MIB)

struct task {
	struct call *call; /* NULL if it has gone while a worker had us */
	const struct task_request *request;
	const struct language *language;
	char sandbox_id[ID_SIZE];
	struct sandbox_waiter waiter;
	struct resident_call *command;
	struct timer deadline;
	bool exited, destroyed;
	struct task_result result;

	/* A worker makes the answer, which may take megabytes of parsing. */
	struct job composition;
	bool composing;
	struct buf answer;

	/* Set if it could not be run: then there is no result. */
	bool failed;
	enum api_error failure;
	struct err cause;

	bool streaming; /* its head has been sent */
	struct timer keep_alive;
	struct action_stream actions;
	size_t unread_actions; /* bytes, since the stream last had room */
};

/* Stops all that is under way in the sandbox, and the sandbox. */
static void destroy_sandbox(struct task *t)
{
	sandbox_waiter_cancel(&t->waiter);
	resident_call_free(TAKE(t->command));
	task_output_cancel(&t->result.output);
	action_stream_close(&t->actions);
	timer_stop(&t->deadline);
	if (!t->destroyed)
		sandboxes_destroy(t->call->server, t->sandbox_id);
	t->destroyed = true;
}

static void task_free(void *owner)
{
	struct task *t = owner;

	destroy_sandbox(t);
	timer_stop(&t->keep_alive);
	t->call = NULL;
	if (t->composing)
		return;
	task_result_fini(&t->result);
	buf_fini(&t->answer);
	free(t);
}

/* The stream. */

static bool send_event(struct task *t, const char *name, struct slice json)
{
	AUTO(buf_fini) struct buf text = buf_new(json.len + KIB);

	sse_put(&text, &(struct sse_event){name, .data = json});
	REQUIRE(!text.bad);
	timer_start(&t->keep_alive, SSE_KEEP_ALIVE_MS);
	return call_write(t->call, buf_slice(&text));
}

/* Takes the object, whose type names the event. */
static bool send_object(struct task *t, json_t *taken)
{
	AUTO(json_freep) json_t *object = taken;
	AUTO(buf_fini) struct buf text = buf_new(TASK_ANSWER_MAX);

	json_put(&text, object);
	return send_event(t, json_string_value(json_object_get(object, "type")),
			  buf_slice(&text));
}

static bool send_printed(struct task *t, enum guest_stream stream, uint64_t seq,
			 struct slice data)
{
	AUTO(buf_fini) struct buf coded = buf_new(2 * GUEST_CHUNK_MAX);

	base64_put(&coded, data);
	return send_object(
		t, json_pack("{ss sI so}", "type",
			     stream == STREAM_STDOUT ? "stdout" : "stderr",
			     "seq", (json_int_t)seq, "data_base64",
			     json_bytes(buf_slice(&coded))));
}

static bool on_action(struct action_stream *s, struct slice event)
{
	struct task *t = CONTAINER_OF(s, struct task, actions);

	if (t->unread_actions > UNREAD_ACTIONS_MAX)
		return false;
	if (!send_event(t, "host_action", event))
		t->unread_actions += event.len;
	return true;
}

static void on_drain(void *owner)
{
	struct task *t = owner;

	t->unread_actions = 0;
	if (t->command != NULL)
		resident_pause(t->command, false);
}

static void on_silence(struct timer *timer)
{
	struct task *t = CONTAINER_OF(timer, struct task, keep_alive);

	call_write(t->call, S(":\n\n"));
	timer_start(timer, SSE_KEEP_ALIVE_MS);
}

static void begin_stream(struct task *t)
{
	t->streaming = true;
	sse_head(&t->call->reply);
	call_begin(t->call, 200, NULL);
	send_object(t, json_pack("{ss ss}", "type", "started", "sandbox_id",
				 t->sandbox_id));
	action_stream_open(&t->actions, t->call->server, t->sandbox_id,
			   on_action);
}

/* The answer. */

static void finish(struct task *t)
{
	struct call *c = t->call;

	task_free(t);
	if (c != NULL)
		call_finish(c);
}

static void answer_failure(struct task *t)
{
	struct call *c = t->call;

	call_refuse(c, t->failure, "%s", t->cause.text);
	if (t->streaming) {
		json_t *error = json_copy(c->answer);

		json_object_set_new(error, "type", json_string("error"));
		send_object(t, error);
	}
	finish(t);
}

static void compose(struct job *j)
{
	struct task *t = CONTAINER_OF(j, struct task, composition);
	AUTO(json_freep) json_t *object = NULL;

	object = json_pack("{ss* ss}", "type", t->streaming ? "result" : NULL,
			   "sandbox_id", t->sandbox_id);
	task_result_write(&t->result, t->language, object, &t->answer);
	REQUIRE(!t->answer.bad);
}

static void on_composed(struct job *j)
{
	struct task *t = CONTAINER_OF(j, struct task, composition);
	struct slice answer = buf_slice(&t->answer);
	struct call *c = t->call;

	t->composing = false;
	if (c != NULL && t->streaming)
		send_event(t, "result", answer);
	else if (c != NULL)
		call_answer_bytes(c, 200, "application/json",
				  arena_copy(&c->arena, answer));
	finish(t);
}

static void on_sandbox_gone(struct sandbox_waiter *w,
			    UNUSED const struct err *e)
{
	struct task *t = CONTAINER_OF(w, struct task, waiter);

	if (t->failed) {
		answer_failure(t);
		return;
	}
	t->result.out_of_memory = w->out_of_memory;
	t->composing = true;
	t->composition = (struct job){compose, on_composed};
	workers_submit(t->call->server->workers, &t->composition);
}

/* The answer waits, so that the caller's next task finds the quota free. */
static void conclude(struct task *t)
{
	destroy_sandbox(t);
	sandboxes_await_gone(t->call->server, t->sandbox_id, &t->waiter,
			     on_sandbox_gone);
}

static void fail(struct task *t, enum api_error kind, const struct err *e)
{
	t->failed = true;
	t->failure = kind;
	t->cause = *e;
	conclude(t);
}

/* The run. */

static void on_fetched(struct task_output *o, const struct err *e)
{
	struct task *t = CONTAINER_OF(o, struct task, result.output);

	if (e != NULL)
		t->result.loss = *e;
	conclude(t);
}

static void on_printed(void *owner, enum guest_stream stream, uint64_t seq,
		       struct slice data)
{
	struct task *t = owner;

	task_result_print(&t->result, stream, data);
	if (t->streaming && !send_printed(t, stream, seq, data))
		resident_pause(t->command, true);
}

static void time_out(struct task *t)
{
	t->result.timed_out = true;
	t->result.exit_code = STATUS_TIMEOUT;
	conclude(t);
}

static void fail_to_start(struct task *t, const struct resident_exit *exit)
{
	const char *program = t->language->argv[0];
	struct err e;

	if (exit->end == END_NOT_FOUND)
		err_fill(
			&e, ERR_NOT_FOUND,
			"the template has no %s: name a template that has, or another language",
			program);
	else
		err_fill(&e, ERR_FAILED, "%s did not start: %s", program,
			 exit->cause);
	fail(t, API_PRECONDITION, &e);
}

static void on_exit_of_code(void *owner, const struct resident_exit *exit)
{
	struct task *t = owner;

	if (exit->timed_out) {
		time_out(t);
	} else if (exit->end != END_EXITED && exit->end != END_KILLED) {
		fail_to_start(t, exit);
	} else {
		t->exited = true;
		t->result.exit_code = exit->status;
		resident_call_free(TAKE(t->command));
		timer_start(&t->deadline, GRACE_MS);
		task_output_fetch(&t->result.output, t->call->server,
				  t->sandbox_id, on_fetched);
	}
}

/* After an exit, the call has been freed. */
static void on_broken(void *owner, const struct err *e)
{
	struct err why = *e;

	err_prefix(&why, "the task was cut short");
	fail(owner, API_OPERATION_FAILED, &why);
}

static void on_deadline(struct timer *timer)
{
	struct task *t = CONTAINER_OF(timer, struct task, deadline);
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "the sandbox did not send it in time");
	if (t->exited)
		on_fetched(&t->result.output, &e);
	else
		time_out(t);
}

static void run_code(struct task *t)
{
	static const struct resident_stream_ops ops = {
		.on_output = on_printed,
		.on_exit = on_exit_of_code,
		.on_done = on_broken,
	};
	const struct task_request *r = t->request;
	const struct resident_command command = {
		.argv = (char *const *)r->language->argv,
		.timeout_ms = (uint64_t)r->timeout_ms,
		.more_input = true,
	};
	AUTO(buf_fini) struct buf input = buf_new(INPUT_MAX);
	struct resident keeper =
		sandboxes_keeper(t->call->server, t->sandbox_id);

	r->language->put_input(&input, &r->source);
	REQUIRE(!input.bad); /* it has grown from a bounded body */
	t->command = resident_pipe(&keeper, &command, &ops, t);
	resident_write(t->command, buf_slice(&input));
	resident_write_end(t->command);
	timer_start(&t->deadline, command.timeout_ms + GRACE_MS);
}

static void on_sandbox_ready(struct sandbox_waiter *w, const struct err *e)
{
	struct task *t = CONTAINER_OF(w, struct task, waiter);

	if (e != NULL) {
		fail(t, API_OPERATION_FAILED, e);
		return;
	}
	if (call_wants_events(t->call))
		begin_stream(t);
	run_code(t);
}

void task_start(struct call *c, const struct task_request *r)
{
	static const struct call_events events = {.on_gone = task_free,
						  .on_drain = on_drain};
	struct task *t = NEW(struct task);
	struct server *s = c->server;

	t->call = c;
	t->request = r;
	t->language = r->language;
	t->answer = buf_new(TASK_ANSWER_MAX);
	REQUIRE(slice_to_str(slice_str(c->sandbox->id), t->sandbox_id,
			     sizeof(t->sandbox_id)));
	task_result_init(&t->result);
	timer_init(&t->deadline, s->loop, on_deadline);
	timer_init(&t->keep_alive, s->loop, on_silence);
	call_hold(c, &events, t);
	sandboxes_review(s, t->sandbox_id);
	sandboxes_await(s, t->sandbox_id, &t->waiter, on_sandbox_ready);
}
