/* What may be asked of commands that run: a list, signals, sizes and input. */
#include <signal.h>

#include "server/data/base64.h"
#include "server/data/keeper.h"
#include "server/envd/handlers.h"
#include "server/envd/rpc.h"
#include "server/envd/selection.h"
#include "server/gate.h"
#include "server/sandboxes.h"
#include "server/share.h"

/* List */

static json_t *config_json(const struct resident_process *p)
{
	json_t *args = json_array(), *envs = json_object();

	for (size_t i = 1; p->argv[i] != NULL; i++)
		json_array_append_new(args, json_text(p->argv[i]));
	for (size_t i = 0; p->env != NULL && p->env[i] != NULL; i++) {
		struct slice value = slice_str(p->env[i]);
		struct slice name = slice_cut(&value, '=');

		if (i > 0 || !slice_eq(name, S(ENVD_ID_VARIABLE)))
			json_object_setn_new(envs, (const char *)name.ptr,
					     name.len, json_bytes(value));
	}
	return json_pack("{so so so so*}", "cmd", json_text(p->argv[0]), "args",
			 args, "envs", envs, "cwd",
			 p->cwd[0] != '\0' ? json_text(p->cwd) : NULL);
}

static void on_process(void *owner, const struct resident_process *p)
{
	const struct call *c = ((struct question *)owner)->call;

	if (p->pid != 0 && p->argv[0] != NULL)
		json_array_append_new(
			json_object_get(c->answer, "processes"),
			json_pack("{sI so so*}", "pid", (json_int_t)p->pid,
				  "config", config_json(p), "tag",
				  p->tag[0] != '\0' ? json_text(p->tag)
						    : NULL));
}

static void list(struct call *c)
{
	struct question *q = question_begin(c, question_finish);

	call_answer(c, 200, json_pack("{s[]}", "processes"));
	q->pending = resident_list(&q->keeper,
				   &(struct resident_query){.running = true},
				   on_process, question_done, q);
}

void envd_process_list(struct call *c)
{
	sandboxes_when_running(c, list);
}

/* Orders, each of which is for one command */

/* In the call's arena. */
struct order {
	struct call *call;
	struct selection selection;
	struct relay_user user;
	struct resident_call *signalling;
	/* Once the user has joined the command's relay. */
	void (*carry_out)(struct order *o);

	int signo;
	bool resizes;
	uint16_t cols, rows;
	struct slice input; /* still encoded */
	bool for_terminal;

	/* For StreamInput, whose messages are taken one at a time. */
	struct rpc_stream stream;
	struct buf unread;
	size_t charged; /* to the tenant: the most that has been unread */
	bool body_ended, command_ended;
};

static void release(struct order *o)
{
	selection_cancel(&o->selection);
	resident_call_free(TAKE(o->signalling));
	relay_leave(&o->user);
	buf_fini(&o->unread);
}

/* With the error that is the call's answer, if one is. */
static void finish(struct order *o)
{
	struct call *c = o->call;

	if (o->stream.call != NULL) {
		if (c->answer == NULL)
			rpc_stream_send(&o->stream, S("{}"));
		rpc_stream_end(&o->stream);
		return;
	}
	release(o);
	if (c->answer == NULL)
		call_answer(c, 200, json_object());
	call_finish(c);
}

static void refuse(struct order *o, const char *why)
{
	call_refuse(o->call, API_PRECONDITION, "%s", why);
	finish(o);
}

static void resize(struct order *o)
{
	if (o->resizes && !o->selection.terminal) {
		refuse(o, "the command has no pty");
		return;
	}
	if (o->resizes)
		relay_resize(&o->user, o->cols, o->rows);
	finish(o);
}

static void write_input(struct order *o)
{
	AUTO(buf_fini) struct buf data = buf_new(o->input.len);
	struct err e;

	if (o->for_terminal != o->selection.terminal) {
		refuse(o, o->for_terminal
				  ? "the command has no pty: write to its stdin"
				  : "the command has a pty: write to that");
		return;
	}
	base64_get(&data, o->input);
	if (relay_write(&o->user, buf_slice(&data), &e) == 0)
		return;
	call_refuse(o->call,
		    e.code == ERR_LIMIT ? API_RATE_LIMITED : API_PRECONDITION,
		    "%s", e.text);
	finish(o);
}

static void close_stdin(struct order *o)
{
	if (o->selection.terminal)
		refuse(o, "the command has a pty: send it Ctrl-D instead");
	else
		relay_write_end(&o->user);
}

static void take_messages(struct order *o);

static void on_started(struct relay_user *u, UNUSED uint32_t pid)
{
	struct order *o = CONTAINER_OF(u, struct order, user);

	o->carry_out(o);
}

static void on_delivered(struct relay_user *u)
{
	struct order *o = CONTAINER_OF(u, struct order, user);

	(o->stream.call != NULL ? take_messages : finish)(o);
}

static void on_end(struct relay_user *u, const struct resident_exit *exit,
		   const struct err *e)
{
	struct order *o = CONTAINER_OF(u, struct order, user);

	if (exit == NULL) {
		selection_refuse(&o->selection, e);
		finish(o);
		return;
	}
	/* It may be the input that has ended it: only more is a failure. */
	o->command_ended = true;
	on_delivered(u);
}

static void on_signalled(void *owner, const struct err *e)
{
	struct order *o = owner;

	if (e != NULL)
		selection_refuse(&o->selection, e);
	finish(o);
}

static void on_selected(struct selection *s, bool found)
{
	static const struct relay_events events = {on_started, NULL,
						   on_delivered, on_end};
	struct order *o = CONTAINER_OF(s, struct order, selection);
	struct call *c = o->call;
	struct resident keeper = sandboxes_keeper(c->server, c->sandbox->id);

	if (!found)
		finish(o);
	else if (o->signo != 0)
		o->signalling = resident_kill(&keeper, s->session, o->signo,
					      on_signalled, o);
	else
		relay_join(&o->user, &events, c, s->session, s->state);
}

static void on_gone(void *owner)
{
	struct order *o = owner;

	if (o->stream.call != NULL)
		rpc_stream_stop(&o->stream);
	else
		release(o);
}

static void control(struct call *c)
{
	static const struct call_events events = {on_gone};
	struct order *o = c->state;

	call_hold(c, &events, o);
	selection_start(&o->selection, on_selected);
}

void envd_process_control(struct call *c)
{
	sandboxes_when_running(c, control);
}

static struct order *order_new(struct call *c,
			       void (*carry_out)(struct order *o))
{
	struct order *o = arena_alloc(&c->arena, 1, sizeof(*o));

	o->call = c;
	o->carry_out = carry_out;
	c->state = o;
	return o;
}

/* The last step of reading any unary request. */
static int admit(struct order *o)
{
	if (selection_read(o->call, "process", &o->selection) < 0)
		return -1;
	return sandboxes_use_for_command(o->call);
}

int envd_process_signal(struct call *c)
{
	struct order *o = order_new(c, NULL);
	const json_t *signal = json_object_get(c->json, "signal");

	if (slice_eq(json_slice(signal), S("SIGNAL_SIGKILL")) ||
	    json_integer_value(signal) == SIGKILL)
		o->signo = SIGKILL;
	else if (slice_eq(json_slice(signal), S("SIGNAL_SIGTERM")) ||
		 json_integer_value(signal) == SIGTERM)
		o->signo = SIGTERM;
	else
		return call_fail(
			c, API_UNSUPPORTED,
			"signal must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
	return admit(o);
}

int envd_process_update(struct call *c)
{
	struct order *o = order_new(c, resize);

	return envd_read_size(c, &o->resizes, &o->cols, &o->rows) < 0
		       ? -1
		       : admit(o);
}

static int read_input(struct order *o, const char *name)
{
	json_t *input = NULL;

	if (field_object(o->call, FIELD(name, true), &input) < 0)
		return -1;
	o->for_terminal = json_object_get(input, "pty") != NULL;
	return field_base64(
		o->call,
		FIELD(o->for_terminal ? "pty" : "stdin", true, .in = input),
		&o->input);
}

int envd_process_send_input(struct call *c)
{
	struct order *o = order_new(c, write_input);

	return read_input(o, "input") < 0 ? -1 : admit(o);
}

int envd_process_close_stdin(struct call *c)
{
	return admit(order_new(c, close_stdin));
}

/* StreamInput */

/* Sets about the message in c->json, or fails. */
static int obey(struct order *o)
{
	struct call *c = o->call;
	bool joined = o->user.relay != NULL;

	if (o->command_ended) {
		selection_refuse(&o->selection, NULL);
		return -1;
	}
	if (json_object_get(c->json, joined ? "data" : "start") == NULL)
		return call_fail(
			c, API_INVALID,
			"the messages must be one start, and then data");
	if (joined ? read_input(o, "data.input") < 0
		   : selection_read(c, "start.process", &o->selection) < 0)
		return -1;
	call_pause(c, true);
	if (joined)
		write_input(o);
	else
		selection_start(&o->selection, on_selected);
	return 0;
}

static void take_messages(struct order *o)
{
	struct call *c = o->call;
	struct slice rest = buf_slice(&o->unread);
	int taken;

	do
		taken = rpc_take_message(c, &rest);
	while (taken > 0 && json_object_get(c->json, "keepalive") != NULL);
	buf_consume(&o->unread, buf_len(&o->unread) - rest.len);
	if (taken == 0 && o->body_ended && rest.len > 0)
		call_refuse(c, API_INVALID, "the last message is cut short");
	if (taken == 0 && !o->body_ended)
		call_pause(c, false);
	else if (taken <= 0 || obey(o) < 0)
		finish(o);
	/* It may weigh far more than its text, and the next be long in coming.
	 */
	json_decref(TAKE(c->json));
}

static void on_body(void *owner, struct slice data)
{
	struct order *o = owner;

	buf_put(&o->unread, data);
	REQUIRE(!o->unread.bad);

	size_t more = MAX(buf_len(&o->unread), o->charged) - o->charged;
	o->charged += more;
	if (more > 0 && share_hold(o->call, more) < 0)
		finish(o);
	else
		take_messages(o);
}

static void on_body_end(void *owner)
{
	struct order *o = owner;

	o->body_ended = true;
	take_messages(o);
}

static void release_stream(struct rpc_stream *s)
{
	release(CONTAINER_OF(s, struct order, stream));
}

static void stream_input(struct call *c)
{
	static const struct call_events events = {
		on_gone, NULL, on_body, on_body_end, .resumable = true};
	struct order *o = c->state;

	rpc_stream_start(&o->stream);
	call_hold(c, &events, o);
}

int envd_process_stream_input(struct call *c)
{
	struct order *o = order_new(c, take_messages);

	/* An unfinished message, and the most that arrives at once. */
	o->unread = buf_new(route_body_max(c->route) + 2 * HTTP_UNPAUSED_MAX);
	o->stream = (struct rpc_stream){c, release_stream};
	if (rpc_stream_read_head(&o->stream) < 0)
		return -1;
	return sandboxes_use_for_command(c);
}

void envd_process_take_input(struct call *c)
{
	sandboxes_when_running(c, stream_input);
}
