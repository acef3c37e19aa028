#include "server/data/commands.h"

#include <limits.h>

#include "server/data/attachment.h"
#include "server/data/keeper.h"
#include "server/data/retention.h"
#include "server/data/states.h"
#include "server/field.h"

#define ARGV_ITEMS_MAX 4096
#define ARGV_BYTES_MAX (256 * KIB)
#define TAG_MAX 256

struct creation {
	struct session_grant grant;
	struct resident_command command;
	struct attachment *attachment; /* if the answer is the stream */
};

static int read_argv(struct call *c, bool required,
		     struct resident_command *out)
{
	static const char *const shell[] = {"/bin/sh", NULL};
	struct strings argv = {0};
	size_t bytes = 0;

	if (field_strings(c,
			  FIELD("command", required, required, ARGV_ITEMS_MAX),
			  &argv) < 0)
		return -1;
	for (size_t i = 0; i < argv.n; i++)
		bytes += strlen(argv.items[i]);
	if (bytes > ARGV_BYTES_MAX)
		return call_fail_field(
			c, API_INVALID, "command",
			"command must be at most %zu bytes in all",
			ARGV_BYTES_MAX);
	if (argv.n > 0 && argv.items[0][0] == '\0')
		return call_fail_field(c, API_INVALID, "command",
				       "command must begin with a program");
	out->argv = (char *const *)(argv.n > 0 ? argv.items : shell);
	return 0;
}

static bool is_shell_name(struct slice name)
{
	for (size_t i = 0; i < name.len; i++)
		if (!ascii_is_alnum(name.ptr[i]) && name.ptr[i] != '_')
			return false;
	return name.len > 0 && (name.ptr[0] < '0' || name.ptr[0] > '9');
}

static int read_env(struct call *c, struct resident_command *out)
{
	struct strings env = {0};

	if (field_env(c, FIELD("env"), &env) < 0)
		return -1;
	for (size_t i = 0; i < env.n; i++) {
		struct slice pair = slice_str(env.items[i]);
		struct slice name = slice_cut(&pair, '=');

		if (!is_shell_name(name))
			return call_fail_field(
				c, API_INVALID, "env",
				"env has the name \"%.*s\"; use letters, digits and _, and no digit first",
				SLICE_FMT(name));
	}
	out->env = (char *const *)env.items;
	return 0;
}

/* Whether an attachment may write to it, or else all that it is to read. */
static int read_stdin(struct call *c, struct resident_command *out)
{
	const json_t *value = json_object_get(c->json, "stdin");

	out->input = json_slice(value);
	out->more_input = !json_is_string(value);
	if (out->more_input &&
	    field_bool(c, FIELD("stdin"), &out->more_input) < 0)
		return -1;
	out->more_input |= out->terminal;
	return 0;
}

static int read_terminal(struct call *c, const char *name,
			 const char *cols_name, const char *rows_name,
			 struct resident_command *out)
{
	int64_t cols = 0, rows = 0;
	json_t *size = NULL;

	if (field_object(c, FIELD(name), &size) < 0 ||
	    field_int(c, FIELD(cols_name, false, 1, UINT16_MAX), &cols) < 0 ||
	    field_int(c, FIELD(rows_name, false, 1, UINT16_MAX), &rows) < 0)
		return -1;
	out->terminal |= size != NULL;
	out->cols = (uint16_t)cols;
	out->rows = (uint16_t)rows;
	return 0;
}

static int read_command(struct call *c, bool terminal,
			struct resident_command *out)
{
	int64_t timeout_ms = 0;

	out->terminal = terminal;
	if (read_argv(c, !terminal, out) < 0 || read_env(c, out) < 0 ||
	    field_string(c, FIELD("cwd", .max = PATH_MAX - 1), &out->cwd) < 0 ||
	    field_string(c, FIELD("user", .max = LOGIN_NAME_MAX - 1),
			 &out->user) < 0 ||
	    field_string(c, FIELD("tag", .max = TAG_MAX), &out->tag) < 0 ||
	    field_duration(c, FIELD("timeout"), &timeout_ms) < 0)
		return -1;
	out->timeout_ms = (uint64_t)timeout_ms;
	if ((terminal ? read_terminal(c, "size", "size.cols", "size.rows", out)
		      : read_terminal(c, "pty", "pty.cols", "pty.rows", out)) <
	    0)
		return -1;
	return read_stdin(c, out);
}

static int create(struct call *c, enum session_kind kind)
{
	struct creation *n = arena_alloc(&c->arena, 1, sizeof(*n));

	c->state = n;
	n->grant.row.kind = kind;
	if (read_command(c, kind == SESSION_TERMINAL, &n->command) < 0 ||
	    session_open(c, &n->grant) < 0)
		return -1;
	return 0;
}

static int create_session(struct call *c, enum session_kind kind)
{
	if (create(c, kind) < 0)
		return -1;

	const struct creation *n = c->state;
	return call_answer(c, 201, session_json(&n->grant.row, n->grant.token));
}

int commands_create_process(struct call *c)
{
	return create_session(c, SESSION_PROCESS);
}

int commands_create_terminal(struct call *c)
{
	return create_session(c, SESSION_TERMINAL);
}

static json_t *command_json(const struct session_row *row, const char *token)
{
	return json_pack("{ss ss ss sn so so so so}", "session_id", row->id,
			 "process_id", row->id, "sandbox_id", row->sandbox_id,
			 "state", "attach", session_attach_json(row, token),
			 "created_at", json_time(row->created_at), "updated_at",
			 json_time(row->updated_at), "expires_at",
			 json_time(row->token_expires_at));
}

int commands_create(struct call *c)
{
	if (create(c, SESSION_PROCESS) < 0)
		return -1;

	struct creation *n = c->state;
	if (call_wants_events(c) && n->command.terminal)
		return call_fail_field(
			c, API_INVALID, "pty",
			"a command with a pty needs input: attach to it by WebSocket");
	if (call_wants_events(c) &&
	    attachment_new(c, &n->grant.row, &n->attachment) < 0)
		return -1;
	return call_answer(c, 201, command_json(&n->grant.row, n->grant.token));
}

static void answer(struct call *c)
{
	const struct creation *n = c->state;

	if (n->attachment == NULL)
		return;
	c->state = n->attachment;
	attachment_start(c);
}

static void answer_replay(struct call *c)
{
	states_show(c, &((const struct creation *)c->state)->grant.row, answer);
}

static void on_reserved(struct call *c, const struct err *e)
{
	states_show_new(c);
	if (e != NULL)
		question_finish(c, e);
	else
		call_continue(c, NULL,
			      c->replay != NULL ? answer_replay : answer);
}

static void reserve(struct call *c)
{
	const struct creation *n = c->state;
	struct question *q = question_begin(c, on_reserved);
	char id[ID_SIZE];

	q->pending = resident_reserve(&q->keeper,
				      session_process_id(&n->grant.row, id),
				      &n->command, question_done, q);
}

static void make_room(struct call *c)
{
	retention_apply(c, &((const struct creation *)c->state)->grant,
			reserve);
}

void commands_reserve(struct call *c)
{
	if (c->sandbox->aim != SANDBOX_RUNNING)
		answer_replay(c);
	else
		sandboxes_when_running(c, make_room);
}
