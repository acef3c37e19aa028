#include "server/data/attachment.h"

#include <inttypes.h>

#include "http/sse.h"
#include "server/data/base64.h"
#include "server/data/keeper.h"
#include "server/fleet/fleet.h"
#include "server/share.h"

#define TOKEN_WAIT_MS 10000
#define TOKEN_MESSAGE_MAX (4 * KIB)

#define EVENT_MAX (256 * KIB)
/* How much a client that does not read may still make us say. */
#define UNREAD_REPLIES_MAX MIB
/* Reading stops past this. What had been read by then fits in the second. */
#define RECEIPTS_PAUSE (16 * KIB)
#define RECEIPTS_MAX (RECEIPTS_PAUSE + 2 * (HTTP_UNPAUSED_MAX + CONN_READ_MAX))

static void release(struct attachment *a)
{
	a->closed = true;
	resident_call_free(TAKE(a->command));
	service_free(TAKE(a->service));
	sandbox_waiter_cancel(&a->waiter);
	live_leave(&a->live);
	timer_stop(&a->clock);
	ws_reader_fini(&a->frames);
	buf_fini(&a->receipts);
}

void attachment_update_flow(struct attachment *a)
{
	if (a->command != NULL)
		resident_pause(a->command, a->output_full);
	if (a->service != NULL)
		service_pause(a->service, a->output_full);
	/* A flood of output must not keep an interrupt from being heard. */
	if (a->websocket)
		call_pause(a->call,
			   a->input_full ||
				   buf_len(&a->receipts) > RECEIPTS_PAUSE ||
				   a->unread_replies > UNREAD_REPLIES_MAX ||
				   (a->row != NULL && !a->attached));
}

static void send_bytes(struct attachment *a, struct slice bytes)
{
	if (a->output_full)
		a->unread_replies += bytes.len;
	if (!call_write(a->call, bytes)) {
		a->output_full = true;
		attachment_update_flow(a);
	}
}

static void send_frame(struct attachment *a, enum ws_opcode opcode,
		       struct slice data)
{
	AUTO(buf_fini) struct buf frame = buf_new(2 * EVENT_MAX);

	ws_put(&frame, HTTP_SERVER, opcode, data);
	send_bytes(a, buf_slice(&frame));
}

static void send_event(struct attachment *a, const char *type, uint64_t id,
		       const struct buf *json)
{
	AUTO(buf_fini) struct buf text = buf_new(2 * json->cap);

	REQUIRE(!json->bad);
	if (a->closed)
		return;
	if (a->websocket) {
		send_frame(a, WS_TEXT, buf_slice(json));
		return;
	}
	sse_put(&text, &(struct sse_event){type, id != 0, id, buf_slice(json)});
	send_bytes(a, buf_slice(&text));
}

void attachment_emit(struct attachment *a, const char *type, uint64_t id,
		     json_t *fields)
{
	AUTO(json_freep) json_t *event = json_pack("{ss}", "type", type);
	AUTO(buf_fini) struct buf json = buf_new(EVENT_MAX);

	json_object_update_new(event, fields);
	json_put(&json, event);
	send_event(a, type, id, &json);
}

void attachment_emit_output(struct attachment *a, const char *type, uint64_t id,
			    uint64_t seq, struct slice data)
{
	AUTO(buf_fini) struct buf json = buf_new(EVENT_MAX);

	buf_printf(&json,
		   "{\"type\":\"%s\",\"seq\":%" PRIu64 ",\"data_base64\":\"",
		   type, seq);
	base64_put(&json, data);
	buf_str(&json, "\"}");
	send_event(a, type, id, &json);
}

void attachment_emit_error(struct attachment *a, const char *code)
{
	struct call *c = a->call;
	json_t *wrapped = json_object_get(c->answer, "error");
	json_t *error = json_incref(wrapped != NULL ? wrapped : c->answer);

	if (code != NULL)
		json_object_set_new(error, "code", json_string(code));
	call_answer(c, a->websocket ? 101 : 200, NULL);
	attachment_emit(a, "error", 0, error);
}

static void finish(struct attachment *a, const char *reason,
		   enum ws_status status)
{
	uint8_t room[2];
	struct buf code = buf_over(room, sizeof(room));

	if (a->closed)
		return;
	if (a->begun)
		attachment_emit(a, "closed", 0,
				json_pack("{ss}", "reason", reason));
	buf_be16(&code, (uint16_t)status);
	if (a->begun && a->websocket)
		send_frame(a, WS_CLOSE, buf_slice(&code));
	release(a);
	call_finish(a->call);
}

void attachment_close(struct attachment *a, const char *reason)
{
	if (!a->begun)
		call_refuse(a->call, API_UNAUTHORIZED,
			    "the attach token has become void");
	finish(a, reason, WS_NORMAL);
}

void attachment_leave(struct attachment *a)
{
	if (a->command != NULL)
		resident_leave(a->command);
	attachment_close(a, "client_closed");
}

static void fail_with(struct attachment *a, const char *code,
		      enum ws_status status)
{
	if (a->begun)
		attachment_emit_error(a, code);
	finish(a, "error", status);
}

void attachment_fail(struct attachment *a, const char *code)
{
	fail_with(a, a->attached ? code : NULL,
		  a->attached ? WS_INTERNAL_ERROR : WS_POLICY_VIOLATION);
}

static void on_clock(struct timer *t)
{
	struct attachment *a = CONTAINER_OF(t, struct attachment, clock);

	if (a->row == NULL) {
		call_refuse(a->call, API_UNAUTHORIZED,
			    "no attach token came in time");
		attachment_fail(a, NULL);
		return;
	}
	timer_start(t, SSE_KEEP_ALIVE_MS);
	if (a->output_full)
		return;
	if (a->websocket)
		send_frame(a, WS_PING, S(""));
	else
		send_bytes(a, S(SSE_KEEP_ALIVE));
}

static void begin(struct attachment *a, uint16_t status)
{
	if (TAKE_LEAVING(a->begun, true))
		return;
	if (!a->websocket)
		sse_head(&a->call->reply);
	call_begin(a->call, a->websocket ? 101 : status, NULL);
}

static void on_body(void *owner, struct slice data);

void attachment_accept(struct attachment *a)
{
	struct call *c = a->call;
	json_t *first = TAKE(c->answer);

	begin(a, first != NULL ? 201 : 200);
	a->attached = true;
	timer_start(&a->clock, SSE_KEEP_ALIVE_MS);
	if (first != NULL)
		attachment_emit(a, "command", 0,
				json_pack("{so}", "command", first));
	attachment_emit(a, "attached", 0,
			json_pack("{ss si ss}", "session_id", a->row->id,
				  "route_generation", 1, "current_node_id",
				  fleet_node_name(a->call->server)));
	attachment_update_flow(a);
	on_body(a, TAKE_LEAVING(a->early, S("")));
}

/* Attachments to a command are counted by its keeper. */
static int admit(struct attachment *a, struct slice token)
{
	struct call *c = a->call;
	struct session_row *row;

	if (session_authorize(c, token, &row) < 0)
		return -1;
	if (session_is_port(row) && !a->websocket)
		return call_fail(c, API_INVALID,
				 "a port has no events; use /attach or /proxy");
	row->attachments++;
	if (!session_is_command(row) &&
	    session_row_update(c->db, row, &c->error) < 0)
		return -1;
	a->row = row;
	return 0;
}

/* A refusal must reach the client as a message, so then() has to run. */
static int admit_late(struct call *c)
{
	struct attachment *a = c->state;

	return admit(a, a->token) < 0 && c->answer == NULL ? -1 : 0;
}

static void start_late(struct call *c)
{
	struct attachment *a = c->state;

	if (a->row != NULL)
		attachment_start(c);
	else
		attachment_fail(a, NULL);
}

/* The call is let go meanwhile, so nothing may be left that needs freeing. */
static void take_token(struct attachment *a, const struct ws_message *m,
		       struct slice rest)
{
	a->token = attachment_token_of(a, m);
	a->early = arena_copy(&a->call->arena, rest);
	timer_stop(&a->clock);
	ws_reader_fini(&a->frames);
	call_continue(a->call, admit_late, start_late);
}

static void charge_frames(struct attachment *a)
{
	size_t size = a->frames.message.size;

	if (size > a->charged &&
	    share_hold(a->call, size - TAKE_LEAVING(a->charged, size)) < 0)
		fail_with(a, NULL, WS_TOO_BIG);
}

static void on_body(void *owner, struct slice data)
{
	struct attachment *a = owner;
	struct ws_message m;
	struct err e;

	while (!a->closed && data.len > 0) {
		int got = ws_read(&a->frames, &data, &m, &e);

		charge_frames(a);
		if (got == 0 || a->closed)
			return;
		if (got < 0) {
			call_refuse(a->call, API_INVALID, "%s", e.text);
			fail_with(a, NULL,
				  e.code == ERR_LIMIT ? WS_TOO_BIG
						      : WS_PROTOCOL_ERROR);
		} else if (m.opcode == WS_CLOSE) {
			attachment_leave(a);
		} else if (m.opcode == WS_PING) {
			send_frame(a, WS_PONG, m.data);
		} else if (m.opcode != WS_PONG && a->row == NULL) {
			take_token(a, &m, data);
			return;
		} else if (m.opcode != WS_PONG) {
			attachment_obey(a, &m);
		}
	}
}

static void on_gone(void *owner)
{
	release(owner);
}

static void on_drain(void *owner)
{
	struct attachment *a = owner;

	a->output_full = false;
	a->unread_replies = 0;
	attachment_update_flow(a);
}

static void on_end(void *owner)
{
	attachment_close(owner, "client_closed");
}

static void on_withdrawn(struct live *l, const char *reason)
{
	attachment_close(CONTAINER_OF(l, struct attachment, live), reason);
}

static void on_running(struct sandbox_waiter *w, const struct err *e)
{
	struct attachment *a = CONTAINER_OF(w, struct attachment, waiter);

	if (e == NULL) {
		a->backend->start(a);
		return;
	}
	keeper_refuse_absent(a->call, e);
	attachment_fail(a, NULL);
}

void attachment_start(struct call *c)
{
	static const struct call_events events = {on_gone, on_drain, on_body,
						  on_end, .resumable = true};
	struct attachment *a = c->state;

	call_hold(c, &events, a);
	timer_init(&a->clock, c->server->loop, on_clock);
	ws_reader_init(&a->frames, HTTP_SERVER,
		       a->row != NULL ? MESSAGE_MAX : TOKEN_MESSAGE_MAX);
	attachment_update_flow(a);
	if (a->row == NULL) {
		begin(a, 101);
		timer_start(&a->clock, TOKEN_WAIT_MS);
		return;
	}
	a->backend = session_is_command(a->row) ? &command_backend
		     : session_is_port(a->row)	? &port_backend
						: &watch_backend;
	a->live = (struct live){a->row, true, on_withdrawn};
	if (live_join(c, &a->live) < 0)
		attachment_fail(a, NULL);
	else
		sandboxes_await(c->server, a->row->sandbox_id, &a->waiter,
				on_running);
}

static int read_cursor(struct attachment *a)
{
	struct slice text = http_value(&a->call->head, S("last-event-id"));

	for (size_t i = 0; i < text.len; i++)
		if (text.ptr[i] < '0' || text.ptr[i] > '9')
			return call_fail_field(
				a->call, API_INVALID, "Last-Event-ID",
				"Last-Event-ID must be the id of an event: a whole number");
	a->has_cursor = text.len > 0;
	if (!slice_to_u64(text, UINT64_MAX, &a->cursor))
		a->cursor = UINT64_MAX;
	return 0;
}

int attachment_new(struct call *c, struct session_row *row,
		   struct attachment **out)
{
	*out = arena_alloc(&c->arena, 1, sizeof(**out));
	**out = (struct attachment){c, row, .receipts = buf_new(RECEIPTS_MAX)};
	return read_cursor(*out);
}

int attachment_prepare_events(struct call *c)
{
	struct attachment *a;

	if (attachment_new(c, NULL, &a) < 0)
		return -1;
	c->state = a;
	return admit(a, c->bearer);
}

int attachment_prepare_websocket(struct call *c)
{
	struct slice token = session_find_token(c);
	struct slice protocol = session_protocol(c, false);
	struct attachment *a;
	struct err e;

	if (session_check_target(c) < 0 || attachment_new(c, NULL, &a) < 0)
		return -1;
	c->state = a;
	a->websocket = true;
	if ((token.len > 0 || !c->head.websocket) && admit(a, token) < 0)
		return -1;
	if (ws_grant(&c->head, &c->reply, &e) < 0)
		return call_fail(c, API_INVALID, "%s", e.text);
	/* A browser insists on one of those that it offered. */
	if (protocol.len == 0)
		protocol = session_protocol(c, true);
	if (protocol.len > 0)
		http_add(&c->reply, S("sec-websocket-protocol"), protocol);
	return 0;
}
