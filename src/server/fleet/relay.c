/*
 * Passes a call to another node as it came, credentials and all, and that
 * node's answer back. The other node judges it as it would any caller's.
 */
#include "server/fleet/links.h"

#include "server/log.h"

/* In the call's arena. */
struct relay {
	struct call *call;
	struct relay_link *link; /* until there is a stream */
	struct http_stream *stream;
	struct slice unsent; /* of a body that was read whole */
	bool streams;	     /* its body, if not */
	bool sending, begun;
};

static void release(void *owner)
{
	struct relay *r = owner;
	struct http_stream *stream = TAKE(r->stream);

	links_cancel(TAKE(r->link));
	if (stream != NULL)
		stream->ops->close(stream);
}

static void finish(struct relay *r)
{
	release(r);
	call_finish(r->call);
}

static void on_failure(void *owner, const struct err *e)
{
	struct relay *r = owner;
	struct call *c = r->call;

	server_log("warning", "relay_failed",
		   json_pack("{ss ss so}", "request_id", c->request_id, "node",
			     c->elsewhere->name, "error", json_text(e->text)));
	r->link = NULL;
	r->stream = NULL;
	if (r->begun) {
		call_abort(c);
		return;
	}
	call_refuse(c, API_UNAVAILABLE,
		    "the node that has this does not answer; try again");
	call_finish(c);
}

static void end_request(void *owner)
{
	struct relay *r = owner;

	if (TAKE_LEAVING(r->sending, false))
		r->stream->ops->send_end(r->stream, &(struct http_msg){0});
}

static void send_more(void *owner)
{
	struct relay *r = owner;
	bool room = r->sending;

	if (r->streams) {
		call_pause(r->call, !room);
		return;
	}
	while (room && r->unsent.len > 0) {
		room = r->stream->ops->send_body(
			r->stream, slice_head(r->unsent, CONN_READ_MAX));
		r->unsent = slice_skip(r->unsent, CONN_READ_MAX);
	}
	if (r->unsent.len == 0)
		end_request(r);
}

static void on_request_body(void *owner, struct slice data)
{
	struct relay *r = owner;

	if (r->sending && !r->stream->ops->send_body(r->stream, data))
		call_pause(r->call, true);
}

static void on_caller_drain(void *owner)
{
	const struct relay *r = owner;

	if (r->stream != NULL)
		r->stream->ops->pause(r->stream, false);
}

static void hold(struct relay *r, bool resumable)
{
	static const struct call_events events[] = {
		{release, on_caller_drain, on_request_body, end_request},
		{release, on_caller_drain, on_request_body, end_request,
		 .resumable = true},
	};

	call_hold(r->call, &events[resumable], r);
}

/* It has no end that a server which is leaving could wait for. */
static bool is_endless(const struct call *c, const struct http_msg *answer)
{
	return answer->websocket ||
	       (slice_eq(c->head.method, S("GET")) &&
		slice_starts(http_value(answer, S("content-type")),
			     S("text/event-stream")));
}

static void on_head(void *owner, struct http_msg *head)
{
	struct relay *r = owner;
	struct call *c = r->call;

	if (http_is_interim(head))
		return;
	for (size_t i = 0; i < head->nfields; i++)
		http_add(&c->reply, arena_copy(&c->arena, head->fields[i].name),
			 arena_copy(&c->arena, head->fields[i].value));
	c->reply.has_length = head->has_length;
	c->reply.length = head->length;
	c->reply.websocket = head->websocket;
	r->begun = true;
	call_begin(c, head->status, NULL);
	if (!head->has_body) {
		finish(r);
		return;
	}
	if (is_endless(c, head))
		hold(r, true);
	if (head->websocket) {
		r->sending = r->streams = true;
		call_pause(c, false);
	}
}

static void on_answer_body(void *owner, struct slice data)
{
	struct relay *r = owner;

	if (!call_write(r->call, data))
		r->stream->ops->pause(r->stream, true);
}

static void on_answer_end(void *owner, UNUSED struct http_msg *trailers)
{
	finish(owner);
}

static void on_error(void *owner, const struct err *e,
		     UNUSED enum http_fate fate)
{
	on_failure(owner, e);
}

static void compose(struct relay *r, struct http_msg *m)
{
	const struct call *c = r->call;

	*m = (struct http_msg){.method = c->head.method,
			       .authority = call_authority(c),
			       .target = c->head.target,
			       .has_body = c->head.has_body,
			       .has_length = c->head.has_length,
			       .length = c->head.length,
			       .websocket = c->head.websocket};
	for (size_t i = 0; i < c->head.nfields; i++)
		http_add(m, c->head.fields[i].name, c->head.fields[i].value);
	http_remove(m, S("host"));
	http_remove(m, S("expect"));
	if (c->aim.credentials.len > 0)
		http_add(m, S("authorization"), c->aim.credentials);
	r->streams = c->route->body == BODY_STREAMED;
	if (!r->streams) {
		r->unsent = buf_slice(&c->body);
		m->has_body = m->has_length = r->unsent.len > 0;
		m->length = r->unsent.len;
	}
	r->sending = m->has_body;
}

static void on_open(void *owner, struct http_stream *stream)
{
	static const struct http_stream_events events = {
		on_head, on_answer_body, on_answer_end, send_more, on_error};
	struct relay *r = owner;
	AUTO(http_msg_fini) struct http_msg request = {0};

	r->link = NULL;
	r->stream = stream;
	stream->events = &events;
	stream->owner = r;
	compose(r, &request);
	stream->ops->send_head(stream, &request);
	send_more(r);
}

void fleet_relay(struct call *c)
{
	static const struct relay_link_ops ops = {on_open, on_failure};
	struct relay *r = arena_alloc(&c->arena, 1, sizeof(*r));

	r->call = c;
	hold(r, false);
	call_pause(c, true);
	r->link = links_take(c->server->fleet, c->elsewhere, &ops, r);
}
