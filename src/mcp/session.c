#include "mcp/session.h"

#include <signal.h>

#include "base/json_scan.h"
#include "mcp/call.h"
#include "mcp/lines.h"
#include "mcp/rpc.h"
#include "mcp/tools_json.h"

#define WAITING_MAX 32
#define WAITING_BYTES_MAX (2 * RPC_LINE_MAX)
#define MEMBERS_MAX RPC_LINE_MAX

#define META "io.modelcontextprotocol/"
#define SERVER_INFO "{\"name\":\"airlock\",\"version\":\"" AIRLOCK_VERSION "\"}"
#define CACHING "\"ttlMs\":3600000,\"cacheScope\":\"private\""
#define INTRODUCTION                                                            \
	"\"capabilities\":{\"tools\":{}},\"instructions\":\""                   \
	"These tools act on one Linux sandbox, which lasts until this server "  \
	"ends. Its operator has fixed what it can reach on the network, and "   \
	"nothing changes that: a refusal is a 403 that gives the reason. "      \
	"Credentials are added to allowed requests outside the sandbox, so no " \
	"key is needed, and any that you see inside is a stand-in.\""

/* The newest first. Only that one has no handshake. */
static const char *const versions[] = {"2026-07-28", "2025-11-25", "2025-06-18",
				       "2024-11-05"};

static const struct tool *const tools[] = {
	&tool_run_command,    &tool_read_file,	&tool_write_file,
	&tool_list_directory, &tool_checkpoint, &tool_rollback,
};

struct session {
	struct loop *loop;
	struct lines lines;
	struct box box;
	bool is_ready; /* the sandbox has started */
	/* Calls take turns, so each sees what those before it did. */
	struct call *current;
	TAILQ_HEAD(, call) waiting;
	struct sigwatch signals[3];
	int result;
	struct err *e;
};

static void answer(struct session *s, struct slice id, struct slice members)
{
	AUTO(buf_fini) struct buf all = buf_new(MEMBERS_MAX);

	/* Earlier revisions let a result have members that they do not know. */
	buf_put(&all, members);
	if (members.len > 0)
		buf_str(&all, ",\"resultType\":\"complete\",\"_meta\":{\"" META
			      "serverInfo\":" SERVER_INFO "}");
	rpc_put_result(&s->lines.out, id, buf_slice(&all));
	lines_flush(&s->lines);
}

static void refuse(struct session *s, struct slice id, int code,
		   const char *why)
{
	rpc_put_error(&s->lines.out, id, code, why, S(""));
	lines_flush(&s->lines);
}

/* Tools' turns */

static void on_call_end(struct call *c);

static void next_turn(struct session *s)
{
	if (!s->is_ready || s->current != NULL || s->lines.closed ||
	    buf_len(&s->lines.out) > 0 || TAILQ_EMPTY(&s->waiting))
		return;
	s->current = TAILQ_FIRST(&s->waiting);
	TAILQ_REMOVE(&s->waiting, s->current, link);
	call_start(s->current, on_call_end, s);
}

static void on_call_end(struct call *c)
{
	struct session *s = c->owner;

	if (!c->cancelled)
		answer(s, c->id, buf_slice(&c->result));
	call_free(TAKE(s->current));
	next_turn(s);
}

static bool has_room(const struct session *s, size_t bytes)
{
	const struct call *c;
	size_t count = 0;

	TAILQ_FOREACH(c, &s->waiting, link) {
		bytes += c->arguments.len;
		count++;
	}
	return count < WAITING_MAX && bytes <= WAITING_BYTES_MAX;
}

/* Methods */

static const struct tool *find_tool(struct slice name)
{
	for (size_t i = 0; i < ARRAY_LEN(tools); i++)
		if (jscan_equals(name, slice_str(tools[i]->name)))
			return tools[i];
	return NULL;
}

static void on_call(struct session *s, const struct rpc_message *m)
{
	const struct tool *tool = find_tool(jscan_get(m->params, "name"));
	struct slice arguments = jscan_get(m->params, "arguments");

	if (tool == NULL) {
		refuse(s, m->id, RPC_INVALID_PARAMS, "there is no such tool");
	} else if (arguments.len > 0 && !jscan_is_object(arguments)) {
		refuse(s, m->id, RPC_INVALID_PARAMS,
		       "arguments must be an object");
	} else if (!has_room(s, arguments.len)) {
		refuse(s, m->id, RPC_INTERNAL_ERROR,
		       "too many calls are waiting");
	} else {
		struct call *c = call_new(tool, &s->box, m->id, arguments);

		TAILQ_INSERT_TAIL(&s->waiting, c, link);
		next_turn(s);
	}
}

static void on_cancelled(struct session *s, const struct rpc_message *m)
{
	struct slice id = jscan_get(m->params, "requestId");
	struct call *c;

	if (s->current != NULL && slice_eq(s->current->id, id)) {
		call_cancel(s->current);
		return;
	}
	TAILQ_FOREACH(c, &s->waiting, link)
		if (slice_eq(c->id, id))
			break;
	if (c != NULL)
		TAILQ_REMOVE(&s->waiting, c, link);
	call_free(c);
}

static void put_versions(struct buf *out)
{
	for (size_t i = 0; i < ARRAY_LEN(versions); i++)
		buf_printf(out, "%s\"%s\"", i > 0 ? "," : "[", versions[i]);
	buf_str(out, "]");
}

/* Its place among the versions, or their count. */
static size_t find_version(struct slice value)
{
	size_t i = 0;

	while (i < ARRAY_LEN(versions) &&
	       !jscan_equals(value, slice_str(versions[i])))
		i++;
	return i;
}

static void on_initialize(struct session *s, const struct rpc_message *m)
{
	AUTO(buf_fini) struct buf members = buf_new(MEMBERS_MAX);
	size_t i = find_version(jscan_get(m->params, "protocolVersion"));

	buf_printf(&members,
		   "\"protocolVersion\":\"%s\",\"serverInfo\":" SERVER_INFO
		   "," INTRODUCTION,
		   versions[i > 0 && i < ARRAY_LEN(versions) ? i : 1]);
	answer(s, m->id, buf_slice(&members));
}

static void on_discover(struct session *s, const struct rpc_message *m)
{
	AUTO(buf_fini) struct buf members = buf_new(MEMBERS_MAX);

	buf_str(&members, INTRODUCTION "," CACHING ",\"supportedVersions\":");
	put_versions(&members);
	answer(s, m->id, buf_slice(&members));
}

static void on_ping(struct session *s, const struct rpc_message *m)
{
	answer(s, m->id, S(""));
}

static void on_list(struct session *s, const struct rpc_message *m)
{
	answer(s, m->id, S(CACHING ",\"tools\":" TOOLS_JSON));
}

static const struct method {
	const char *name;
	void (*handle)(struct session *s, const struct rpc_message *m);
	bool is_notification;
} methods[] = {
	{"initialize", on_initialize},
	{"notifications/cancelled", on_cancelled, .is_notification = true},
	{"ping", on_ping},
	{"server/discover", on_discover},
	{"tools/call", on_call},
	{"tools/list", on_list},
};

static bool refuse_version(struct session *s, const struct rpc_message *m)
{
	AUTO(buf_fini) struct buf data = buf_new(KIB);
	struct slice asked = jscan_get(jscan_get(m->params, "_meta"),
				       META "protocolVersion");

	if (asked.len == 0 || find_version(asked) < ARRAY_LEN(versions))
		return false;
	buf_str(&data, "{\"supported\":");
	put_versions(&data);
	buf_str(&data, ",\"requested\":");
	buf_put(&data, jscan_is_string(asked) && asked.len <= RPC_ID_MAX
			       ? asked
			       : S("\"\""));
	buf_str(&data, "}");
	rpc_put_error(&s->lines.out, m->id, RPC_UNSUPPORTED_VERSION,
		      "Unsupported protocol version", buf_slice(&data));
	lines_flush(&s->lines);
	return true;
}

static void on_line(void *owner, struct slice line)
{
	struct session *s = owner;
	struct rpc_message m;
	int code = rpc_parse(line, &m);

	if (code != 0) {
		refuse(s, m.id, code,
		       code == RPC_PARSE_ERROR
			       ? "the line is not JSON"
			       : "expected one JSON-RPC 2.0 request");
		return;
	}
	if (m.id.len > 0 && refuse_version(s, &m))
		return;
	for (size_t i = 0; i < ARRAY_LEN(methods); i++)
		if (jscan_equals(m.method, slice_str(methods[i].name)) &&
		    methods[i].is_notification == (m.id.len == 0)) {
			methods[i].handle(s, &m);
			return;
		}
	if (m.id.len > 0)
		refuse(s, m.id, RPC_NO_METHOD, "there is no such method");
}

static void on_overlong(void *owner)
{
	refuse(owner, S(""), RPC_INVALID_REQUEST, "the message is over 8 MiB");
}

/* Its life */

static void on_drain(void *owner)
{
	next_turn(owner);
}

static void on_close(void *owner)
{
	loop_stop(((struct session *)owner)->loop);
}

static void on_signal(struct sigwatch *w, UNUSED int signo)
{
	loop_stop(w->loop);
}

static void on_started(void *owner, const struct err *e)
{
	struct session *s = owner;

	if (e != NULL) {
		*s->e = *e;
		s->result = -1;
		loop_stop(s->loop);
		return;
	}
	s->is_ready = true;
	next_turn(s);
}

static void drop_calls(struct session *s)
{
	call_free(TAKE(s->current));
	for (struct call *c = TAILQ_FIRST(&s->waiting), *next; c != NULL;
	     c = next) {
		next = TAILQ_NEXT(c, link);
		call_free(c);
	}
}

int session_run(struct spec *spec, struct err *e)
{
	static const struct lines_ops ops = {on_line, on_overlong, on_drain,
					     on_close};
	static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
	struct session s = {loop_new(), .e = e};

	TAILQ_INIT(&s.waiting);
	for (size_t i = 0; i < ARRAY_LEN(signals); i++)
		sigwatch_start(&s.signals[i], s.loop, signals[i], on_signal);
	lines_init(&s.lines, s.loop, &ops, &s);
	s.result = box_start(&s.box, s.loop, spec, on_started, &s, e);
	if (s.result == 0)
		loop_run(s.loop);
	lines_fini(&s.lines);
	drop_calls(&s);
	box_fini(&s.box);
	for (size_t i = 0; i < ARRAY_LEN(signals); i++)
		sigwatch_stop(&s.signals[i]);
	loop_poll(s.loop);
	loop_free(s.loop);
	return s.result;
}
