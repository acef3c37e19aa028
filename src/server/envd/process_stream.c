/* Start and Connect: a command's events, as a stream. */
#include "base/mem.h"
#include "server/data/base64.h"
#include "server/data/keeper.h"
#include "server/e2b/access.h"
#include "server/envd/handlers.h"
#include "server/envd/rpc.h"
#include "server/envd/selection.h"
#include "server/field.h"
#include "server/sandboxes.h"

#define UTF8_MAX 4
#define TAG_MAX 256
#define ARGS_MAX 4096

/* In the call's arena. */
struct follower {
	struct rpc_stream stream;
	struct relay_user user;
	struct selection selection;

	/* Only for Start. */
	struct resident_command command;
	struct service *search; /* for its folder */
	const char *folder;
	struct resident_call *reservation;

	/* Of each output: the start of a character whose rest is to come. */
	struct {
		uint8_t bytes[UTF8_MAX];
		size_t len;
	} held[STREAM_COUNT];
};

static void release(struct rpc_stream *s)
{
	struct follower *f = CONTAINER_OF(s, struct follower, stream);

	selection_cancel(&f->selection);
	service_free(TAKE(f->search));
	resident_call_free(TAKE(f->reservation));
	relay_leave(&f->user);
}

/* Events */

static void on_started(struct relay_user *u, uint32_t pid)
{
	struct follower *f = CONTAINER_OF(u, struct follower, user);

	if (pid != 0)
		rpc_stream_send_json(&f->stream,
				     json_pack("{s{s{sI}}}", "event", "start",
					       "pid", (json_int_t)pid));
}

static bool send_data(struct follower *f, enum guest_stream stream,
		      struct slice data)
{
	AUTO(buf_fini) struct buf message = buf_new(2 * GUEST_CHUNK_MAX);

	if (data.len == 0)
		return true;
	buf_printf(&message, "{\"event\":{\"data\":{\"%s\":\"",
		   f->selection.terminal     ? "pty"
		   : stream == STREAM_STDERR ? "stderr"
					     : "stdout");
	base64_put(&message, data);
	buf_str(&message, "\"}}}");
	return rpc_stream_send(&f->stream, buf_slice(&message));
}

/* How many bytes at the end are a UTF-8 sequence that has been cut short. */
static size_t unfinished_len(struct slice s)
{
	for (size_t n = 1; n < UTF8_MAX && n <= s.len; n++) {
		uint8_t c = s.ptr[s.len - n];

		if ((c & 0xc0) != 0x80)
			return n < (c >= 0xf0	? 4U
				    : c >= 0xe0 ? 3
				    : c >= 0xc0 ? 2
						: 1)
				       ? n
				       : 0;
	}
	return 0;
}

/* Some SDKs decode each event by itself, so none may split a character. */
static bool on_output(struct relay_user *u, enum guest_stream stream,
		      struct slice data)
{
	struct follower *f = CONTAINER_OF(u, struct follower, user);
	AUTO(buf_fini) struct buf joined = buf_new(UTF8_MAX + data.len);

	if (!f->stream.begun)
		return true;
	if (f->held[stream].len > 0) {
		buf_put(&joined,
			slice_of(f->held[stream].bytes, f->held[stream].len));
		buf_put(&joined, data);
		data = buf_slice(&joined);
	}

	size_t len = f->selection.terminal ? 0 : unfinished_len(data);
	if (len > 0)
		memcpy(f->held[stream].bytes, data.ptr + data.len - len, len);
	f->held[stream].len = len;
	return send_data(f, stream, slice_head(data, data.len - len));
}

/* In the words of Go, which is what users' code has seen. */
static json_t *status_json(const struct resident_exit *exit)
{
	const char *words = sigdescr_np(exit->signal);

	if (exit->end != END_KILLED)
		return json_sprintf("exit status %d", exit->status);
	if (words == NULL)
		return json_sprintf("signal: signal %d", exit->signal);
	return json_sprintf("signal: %c%s", ascii_lower((uint8_t)words[0]),
			    words + 1);
}

static void send_exit(struct follower *f, const struct resident_exit *exit)
{
	AUTO(json_freep) json_t *status = status_json(exit);
	bool exited = exit->end != END_KILLED;

	for (unsigned i = 0; i < STREAM_COUNT; i++)
		send_data(f, i, slice_of(f->held[i].bytes, f->held[i].len));
	rpc_stream_send_json(&f->stream,
			     json_pack("{s{s{si sb sO sO*}}}", "event", "end",
				       "exitCode", exited ? exit->status : -1,
				       "exited", exited, "status", status,
				       "error",
				       exit->status != 0 ? status : NULL));
}

static void on_end(struct relay_user *u, const struct resident_exit *exit,
		   const struct err *e)
{
	struct follower *f = CONTAINER_OF(u, struct follower, user);
	struct call *c = f->stream.call;
	bool starts = f->command.argv != NULL;

	if (exit == NULL && starts)
		keeper_refuse(c, e);
	else if (exit == NULL)
		selection_refuse(&f->selection, e);
	else if (exit->end == END_NOT_STARTED &&
		 slice_starts(slice_str(exit->cause),
			      S("the sandbox has no user")))
		rpc_refuse_user(c, exit->cause);
	else if (exit->end == END_NOT_STARTED || !f->stream.begun)
		call_refuse(c, API_INVALID, "%s", exit->cause);
	else if (exit->timed_out && starts)
		call_refuse(c, API_TOO_SLOW, "the deadline has passed");
	else
		send_exit(f, exit);
	rpc_stream_explain_loss(&f->stream, e);
	rpc_stream_end(&f->stream);
}

static void join(struct follower *f)
{
	static const struct relay_events events = {on_started, on_output,
						   .on_end = on_end};

	relay_join(&f->user, &events, f->stream.call, f->selection.session,
		   f->selection.state);
}

/* Getting to the command */

static void on_selected(struct selection *s, bool found)
{
	struct follower *f = CONTAINER_OF(s, struct follower, selection);

	if (found)
		join(f);
	else
		rpc_stream_end(&f->stream);
}

static void on_reserved(void *owner, const struct err *e)
{
	struct follower *f = owner;

	if (e != NULL)
		keeper_refuse(f->stream.call, e);
	resident_call_free(TAKE(f->reservation));
	on_selected(&f->selection, e == NULL);
}

static void reserve(struct follower *f)
{
	struct call *c = f->stream.call;
	struct resident keeper = sandboxes_keeper(c->server, c->sandbox->id);

	id_new("proc_", f->selection.session);
	f->selection.state = RELAY_RESERVED;
	f->selection.terminal = f->command.terminal;
	f->reservation = resident_reserve(&keeper, f->selection.session,
					  &f->command, on_reserved, f);
}

static int on_folder(void *owner, struct record *r)
{
	struct follower *f = owner;
	struct file_details d = file_details_get(&r->body);

	if (r->type != RECORD_DETAILS || !rd_done(&r->body) ||
	    f->folder != NULL)
		return -1;
	f->folder = arena_str(&f->stream.call->arena, d.entry.path);
	return 0;
}

static void on_searched(void *owner, const struct service_failure *failure)
{
	struct follower *f = owner;
	struct call *c = f->stream.call;

	if (failure == NULL && f->folder != NULL) {
		service_free(TAKE(f->search));
		f->command.cwd = f->folder;
		reserve(f);
		return;
	}
	if (failure == NULL || failure->kind == API_NOT_FOUND)
		call_refuse(c, API_INVALID, "cwd '%s' does not exist",
			    f->command.cwd);
	else
		rpc_refuse_service(c, failure);
	rpc_stream_end(&f->stream);
}

/* So that "~" is expanded, and a background command is refused at once. */
static void search_for_folder(struct follower *f)
{
	static const struct service_ops ops = {on_folder, on_searched};
	struct call *c = f->stream.call;

	f->search = service_start(
		c->server, c->sandbox->id, f->command.user,
		(const char *[]){SERVICE_ENVD "stat", f->command.cwd, NULL},
		&ops, f);
}

static void on_gone(void *owner)
{
	rpc_stream_stop(&((struct follower *)owner)->stream);
}

static void on_drain(void *owner)
{
	relay_resume(&((struct follower *)owner)->user);
}

static void follow(struct call *c)
{
	static const struct call_events events = {on_gone, on_drain,
						  .resumable = true};
	struct follower *f = c->state;

	call_hold(c, &events, f);
	rpc_stream_start(&f->stream);
	if (f->command.argv == NULL)
		selection_start(&f->selection, on_selected);
	else if (slice_str(f->command.cwd).len > 0)
		search_for_folder(f);
	else
		reserve(f);
}

void envd_process_follow(struct call *c)
{
	sandboxes_when_running(c, follow);
}

/* Requests */

static struct follower *follower_new(struct call *c)
{
	struct follower *f = arena_alloc(&c->arena, 1, sizeof(*f));

	f->stream = (struct rpc_stream){c, release,
					"{\"event\":{\"keepalive\":{}}}"};
	c->state = f;
	return f;
}

static int read_argv(struct call *c, struct resident_command *out)
{
	struct strings args = {0}, argv = {0};
	const char *program = NULL;

	if (field_string(c, FIELD("process.cmd", true, 1), &program) < 0 ||
	    field_strings(c, FIELD("process.args", .max = ARGS_MAX), &args) < 0)
		return -1;
	strings_add(&argv, &c->arena, slice_str(program));
	for (size_t i = 0; i < args.n; i++)
		strings_add(&argv, &c->arena, slice_str(args.items[i]));
	out->argv = (char *const *)argv.items;
	return 0;
}

static void add_variable(struct call *c, struct strings *env, const char *name,
			 const char *value)
{
	AUTO(freep) char *pair = xasprintf("%s=%s", name, value);

	strings_add(env, &c->arena, slice_str(pair));
}

/* Only the size of a message limits these. */
static int read_env(struct call *c, struct resident_command *out)
{
	struct strings env = {0};
	json_t *all = NULL, *value;
	const char *name;

	if (field_object(c, FIELD("process.envs"), &all) < 0)
		return -1;
	/* It is not among the sandbox's own, which a fork inherits. */
	add_variable(c, &env, ENVD_ID_VARIABLE, e2b_id(c, c->sandbox->id));
	json_object_foreach(all, name, value) {
		if (name[0] == '\0' || strchr(name, '=') != NULL ||
		    !json_is_string(value) ||
		    slice_has(json_slice(value), '\0'))
			return call_fail(
				c, API_INVALID,
				"the variable \"%s\" must have a name with no \"=\", and text with no NUL",
				name);
		add_variable(c, &env, name, json_string_value(value));
	}
	out->env = (char *const *)env.items;
	return 0;
}

int envd_read_size(struct call *c, bool *given, uint16_t *cols, uint16_t *rows)
{
	int64_t wide = 0, high = 0;
	json_t *pty = NULL;

	if (field_object(c, FIELD("pty"), &pty) < 0 ||
	    field_int(c, FIELD("pty.size.cols", .max = UINT16_MAX), &wide) <
		    0 ||
	    field_int(c, FIELD("pty.size.rows", .max = UINT16_MAX), &high) < 0)
		return -1;
	*given = pty != NULL;
	*cols = (uint16_t)wide;
	*rows = (uint16_t)high;
	return 0;
}

int envd_process_start(struct call *c)
{
	struct follower *f = follower_new(c);
	struct resident_command *out = &f->command;

	out->more_input = true;
	if (rpc_stream_read(&f->stream) < 0 ||
	    rpc_read_user(c, &out->user) < 0 || read_argv(c, out) < 0 ||
	    read_env(c, out) < 0 ||
	    field_string(c, FIELD("process.cwd", .max = PATH_MAX - 1),
			 &out->cwd) < 0 ||
	    field_string(c, FIELD("tag", .max = TAG_MAX), &out->tag) < 0 ||
	    field_bool(c, FIELD("stdin"), &out->more_input) < 0 ||
	    envd_read_size(c, &out->terminal, &out->cols, &out->rows) < 0)
		return -1;
	out->more_input |= out->terminal;
	out->timeout_ms = f->stream.timeout_ms;
	return sandboxes_use_for_command(c);
}

int envd_process_connect(struct call *c)
{
	struct follower *f = follower_new(c);

	f->selection.even_ended = true;
	if (rpc_stream_read(&f->stream) < 0 ||
	    selection_read(c, "process", &f->selection) < 0)
		return -1;
	return sandboxes_use_for_command(c);
}
