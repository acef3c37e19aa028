/* Making, listing and revoking sessions, and the data plane's routes. */
#include <limits.h>

#include "server/data/attachment.h"
#include "server/data/commands.h"
#include "server/data/keeper.h"
#include "server/data/proxy.h"
#include "server/data/retention.h"
#include "server/data/states.h"
#include "server/field.h"

static int create(struct call *c, const struct session_row *row)
{
	struct session_grant *g = arena_alloc(&c->arena, 1, sizeof(*g));

	g->row = *row;
	c->state = g;
	if (session_open(c, g) < 0)
		return -1;
	return call_answer(c, 201, session_json(&g->row, g->token));
}

static void show_created(struct call *c)
{
	states_show(c, &((const struct session_grant *)c->state)->row, NULL);
}

static void finish_creating(struct call *c)
{
	retention_apply(c, c->state, show_created);
}

static int create_for_port(struct call *c, enum session_kind kind,
			   const char *const *protocols)
{
	struct session_row row = {.kind = kind};
	int protocol = 0;

	if (field_int(c, FIELD("port", true, 1, UINT16_MAX), &row.port) < 0 ||
	    field_choice(c, FIELD("protocol"), protocols, &protocol) < 0)
		return -1;
	row.protocol = protocols[protocol];
	return create(c, &row);
}

static int create_port(struct call *c)
{
	return create_for_port(c, SESSION_PORT,
			       (const char *[]){"http", "tcp", NULL});
}

static int create_protocol(struct call *c)
{
	return create_for_port(c, SESSION_PROTOCOL,
			       (const char *[]){"cdp", NULL});
}

static int create_watch(struct call *c)
{
	struct session_row row = {.kind = SESSION_FILE_WATCH};

	if (field_string(c, FIELD("path", true, 1, PATH_MAX - 1), &row.path) <
		    0 ||
	    field_bool(c, FIELD("recursive"), &row.recursive) < 0 ||
	    field_string(c, FIELD("user", .max = LOGIN_NAME_MAX - 1),
			 &row.user) < 0)
		return -1;
	return create(c, &row);
}

/* c->state has the rows of the answer. */
static void show_states(struct call *c)
{
	states_show(c, c->state, NULL);
}

static int read_kind(struct call *c, int *out)
{
	const char *name = call_query(c, "kind");

	*out = -1;
	for (int kind = 0; name != NULL && kind < SESSION_KINDS; kind++)
		if (strcmp(name, session_kind_names[kind]) == 0)
			*out = kind;
	if (name != NULL && *out < 0)
		return call_fail_field(
			c, API_INVALID, "kind",
			"kind must be one of: process, terminal, file_watch, port, protocol");
	return 0;
}

static int list(struct call *c)
{
	struct session_filter filter = {c->sandbox->id};
	struct session_row *rows;
	struct page page;

	if (read_kind(c, &filter.kind) < 0 || page_begin(c, &page) < 0 ||
	    page_number(c, &page, INT64_MAX, &filter.below_serial) < 0)
		return -1;
	filter.most = page.limit + 1;
	if (session_row_list(c->db, &filter, &c->arena, &rows, &c->error) < 0)
		return -1;
	for (struct session_row **row = &rows; *row != NULL;
	     row = &(*row)->next) {
		if (!page_add_numbered(c, &page, (*row)->serial,
				       session_json(*row, NULL))) {
			*row = NULL;
			break;
		}
	}
	c->state = rows;
	return 0;
}

static int get(struct call *c)
{
	struct session_row *row;
	const char *id;

	if (session_id_parameter(c, &id) < 0 ||
	    session_row_get(c->db, id, &c->arena, &row, &c->error) < 0)
		return -1;
	if (row == NULL || strcmp(row->sandbox_id, c->sandbox->id) != 0)
		return call_fail(c, API_NOT_FOUND,
				 "the sandbox has no session %s", id);
	c->state = row;
	return call_answer(c, 200, session_json(row, NULL));
}

static int renew(struct call *c)
{
	const char *token;

	if (get(c) < 0 || session_renew(c, c->state, &token) < 0)
		return -1;
	return call_answer(c, 200, session_json(c->state, token));
}

static int revoke_row(struct call *c)
{
	if (get(c) < 0)
		return -1;

	struct session_row *row = c->state;
	if (!TAKE_LEAVING(row->revoked, true))
		row->updated_at = now_ms();
	call_answer(c, 200, session_json(row, NULL));
	return session_row_update(c->db, row, &c->error);
}

static void on_dropped(struct call *c, const struct err *e)
{
	if (keeper_is_broken(e))
		question_finish(c, e);
	else
		call_continue(c, revoke_row, show_states);
}

/* The record comes last, so that no crash leaves a revoked command running. */
static void revoke_session(struct call *c)
{
	const struct session_row *row = c->state;
	char id[ID_SIZE];

	live_revoke(row->id);
	if (!session_is_command(row)) {
		on_dropped(c, NULL);
		return;
	}

	struct question *q = question_begin(c, on_dropped);
	q->pending = resident_drop(&q->keeper, session_process_id(row, id),
				   question_done, q);
}

#define CREATION(leaf, ...)                                                    \
	{                                                                      \
		"POST", "/v1/sandboxes/{id}/" leaf, ACCESS_KEY, BODY_JSON,     \
			.keyed_s = KEYED_DAY, .replays_itself = true,          \
			.of_sandbox = true, __VA_ARGS__                        \
	}

const struct route session_routes[] = {
	CREATION("commands", .work = commands_create, .then = commands_reserve),
	CREATION("process-sessions", .work = commands_create_process,
		 .then = commands_reserve),
	CREATION("terminal-sessions", .work = commands_create_terminal,
		 .then = commands_reserve),
	CREATION("port-sessions", .work = create_port, .then = finish_creating),
	CREATION("protocol-sessions", .work = create_protocol,
		 .then = finish_creating),
	CREATION("file-watch-sessions", .work = create_watch,
		 .then = finish_creating),
	{"GET", "/v1/sandboxes/{id}/sessions", ACCESS_KEY, .of_sandbox = true,
	 .work = list, .then = show_states},
	{"GET", "/v1/sandboxes/{id}/sessions/{session_id}", ACCESS_KEY,
	 .of_sandbox = true, .work = get, .then = show_states},
	{"POST", "/v1/sandboxes/{id}/sessions/{session_id}:token", ACCESS_KEY,
	 .of_sandbox = true, .work = renew, .then = show_states},
	{"DELETE", "/v1/sandboxes/{id}/sessions/{session_id}", ACCESS_KEY,
	 .of_sandbox = true, .work = get, .then = revoke_session},
	{"GET", "/v1/sessions/{session_id}/events", ACCESS_ATTACH,
	 .writes = true, .work = attachment_prepare_events,
	 .then = attachment_start},
	{"GET", "/v1/sessions/{session_id}/attach", ACCESS_ATTACH,
	 .writes = true, .work = attachment_prepare_websocket,
	 .then = attachment_start},
	{"*", "/v1/sessions/{session_id}/proxy", ACCESS_ATTACH, BODY_STREAMED,
	 .writes = true, .work = proxy_prepare, .then = proxy_start},
	{"*", "/v1/sessions/{session_id}/proxy/{path...}", ACCESS_ATTACH,
	 BODY_STREAMED, .writes = true, .work = proxy_prepare,
	 .then = proxy_start},
	{0},
};
