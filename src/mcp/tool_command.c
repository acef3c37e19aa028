/* The tool run_command. */
#include <inttypes.h>

#include "base/text.h"
#include "mcp/call.h"

#define COMMAND_MAX (120 * KIB) /* Linux takes 128 KiB in one argument */
#define INPUT_MAX (2 * MIB)
#define HEAD_SIZE (8 * KIB)
#define TAIL_SIZE (24 * KIB)
#define DEFAULT_S 120
#define LONGEST_S 600
#define GRACE_MS 60000

/* Models write for bash. */
#define SHELL                                                                  \
	"command -v bash >/dev/null && exec bash -c \"$0\"; exec sh -c \"$0\""

/* The start and the end of a stream, since causes and summaries are there. */
struct excerpt {
	struct buf head, tail;
	uint64_t omitted;
};

struct run {
	struct excerpt out, err;
};

static void excerpt_add(struct excerpt *x, struct slice data)
{
	struct slice first = slice_head(data, HEAD_SIZE - buf_len(&x->head));

	buf_put(&x->head, first);
	data = slice_skip(data, first.len);

	size_t all = buf_len(&x->tail) + data.len;
	size_t excess = all - MIN(all, TAIL_SIZE);
	size_t old = MIN(excess, buf_len(&x->tail));

	buf_consume(&x->tail, old);
	buf_put(&x->tail, slice_skip(data, excess - old));
	x->omitted += excess;
}

/* A model reads this JSON as text, where \n is shorter and plainer. */
static void put_lines(struct buf *json, struct slice text)
{
	AUTO(buf_fini) struct buf quoted = buf_new(json->cap);

	text_json(&quoted, text);
	json->bad |= quoted.bad;
	for (struct slice rest = buf_slice(&quoted); rest.len > 0;) {
		size_t len = rest.ptr[0] == '\\' ? 2 : 1;

		if (slice_starts(rest, S("\\u000a"))) {
			buf_str(json, "\\n");
			len = strlen("\\u000a");
		} else {
			buf_put(json, slice_head(rest, len));
		}
		rest = slice_skip(rest, len);
	}
}

static void excerpt_put(struct buf *json, const struct excerpt *x)
{
	AUTO(buf_fini) struct buf text = buf_new(HEAD_SIZE + TAIL_SIZE + KIB);

	buf_put(&text, buf_slice(&x->head));
	if (x->omitted > 0)
		buf_printf(&text, "\n[%" PRIu64 " bytes left out]\n",
			   x->omitted);
	buf_put(&text, buf_slice(&x->tail));
	put_lines(json, buf_slice(&text));
}

static void on_output(void *owner, enum guest_stream stream,
		      UNUSED uint64_t seq, struct slice data)
{
	struct run *r = ((struct call *)owner)->state;

	excerpt_add(stream == STREAM_STDOUT ? &r->out : &r->err, data);
}

static void on_exited(void *owner, const struct resident_exit *exit)
{
	AUTO(buf_fini) struct buf json = buf_new(MIB);
	struct call *c = owner;
	const struct run *r = c->state;

	buf_printf(&json, "{\"exit_status\":%d,\"timed_out\":%s,\"stdout\":",
		   exit->timed_out ? STATUS_TIMEOUT : exit->status,
		   exit->timed_out ? "true" : "false");
	excerpt_put(&json, &r->out);
	buf_str(&json, ",\"stderr\":");
	excerpt_put(&json, &r->err);
	buf_str(&json, "}");
	call_answer_object(c, buf_slice(&json));
}

static void on_done(void *owner, const struct err *e)
{
	if (e != NULL)
		call_fail_remote(owner, e);
	else
		call_fail(owner, "the command has no exit status");
}

static int read_timeout(const struct call *c, uint64_t *ms, struct err *e)
{
	uint64_t most_ms = c->box->spec->settings.timeout_ms;
	uint64_t seconds = DEFAULT_S;

	if (most_ms == 0)
		most_ms = LONGEST_S * 1000ULL;
	if (call_number(c, "timeout_seconds", 1, (most_ms + 999) / 1000,
			&seconds, e) < 0)
		return -1;
	*ms = MIN(seconds * 1000, most_ms);
	return 0;
}

static int start(struct call *c, struct err *e)
{
	static const struct resident_stream_ops ops = {.on_output = on_output,
						       .on_exit = on_exited,
						       .on_done = on_done};
	const char *argv[] = {"/bin/sh", "-c", SHELL, NULL, NULL};
	struct resident_command command = {.argv = (char *const *)argv};
	struct run *r = c->state = arena_alloc(&c->arena, 1, sizeof(*r));

	if (call_require(c, "command", e) < 0 ||
	    call_text(c, "command", COMMAND_MAX, &argv[3], e) < 0 ||
	    call_text(c, "cwd", PATH_MAX - 1, &command.cwd, e) < 0 ||
	    call_bytes(c, "stdin", &command.input, e) < 0 ||
	    read_timeout(c, &command.timeout_ms, e) < 0)
		return -1;
	if (command.input.len > INPUT_MAX)
		return err_set(e, ERR_LIMIT,
			       "stdin is over %zu bytes; use write_file",
			       INPUT_MAX);
	r->out = (struct excerpt){call_room(c, HEAD_SIZE),
				  call_room(c, TAIL_SIZE)};
	r->err = (struct excerpt){call_room(c, HEAD_SIZE),
				  call_room(c, TAIL_SIZE)};
	c->remote = resident_pipe(&c->box->keeper, &command, &ops, c);
	timer_start(&c->deadline, command.timeout_ms + GRACE_MS);
	return 0;
}

const struct tool tool_run_command = {
	"run_command",
	(const char *const[]){"command", "cwd", "stdin", "timeout_seconds",
			      NULL},
	start,
};
