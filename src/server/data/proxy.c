#include "server/data/proxy.h"

#include "server/data/keeper.h"
#include "server/data/live.h"
#include "server/data/port_link.h"
#include "server/data/proxy_fields.h"
#include "server/sandboxes.h"

#define LEAF "/proxy"
/* For the answer to begin, from the last of the request that was sent. */
#define HEAD_WAIT_MS 120000

/* In the call's arena. */
struct proxy {
	struct call *call;
	struct session_row *row;
	struct slice prefix; /* the caller's path, up to and with LEAF */
	struct live live;
	struct sandbox_waiter waiter;
	struct port_link *link;
	struct http_session *session;
	struct http_stream *stream;
	struct timer patience;
	bool sending, begun;
};

static void release(struct proxy *p)
{
	struct http_stream *stream = TAKE(p->stream);
	struct http_session *session = TAKE(p->session);
	struct err e;

	live_leave(&p->live);
	timer_stop(&p->patience);
	sandbox_waiter_cancel(&p->waiter);
	port_link_free(TAKE(p->link));
	if (stream != NULL)
		stream->ops->close(stream);
	err_fill(&e, ERR_UNAVAILABLE, "the request is over");
	if (session != NULL)
		session->ops->end(session, &e);
}

/* With the error that is the call's answer, unless it is too late for one. */
static void fail(struct proxy *p)
{
	release(p);
	(p->begun ? call_abort : call_finish)(p->call);
}

static void finish(struct proxy *p)
{
	release(p);
	call_finish(p->call);
}

/* The guest's side */

static void on_patience_over(struct timer *t)
{
	struct proxy *p = CONTAINER_OF(t, struct proxy, patience);

	call_refuse(p->call, API_UPSTREAM,
		    "port %d in the sandbox has not answered in %d seconds",
		    (int)p->row->port, HEAD_WAIT_MS / 1000);
	fail(p);
}

static void grant_websocket(struct proxy *p)
{
	struct call *c = p->call;
	struct slice name = S("sec-websocket-protocol");
	struct slice with_token = session_protocol(c, true);

	c->reply.websocket = p->sending = true;
	/* A browser insists on one of those that it offered. */
	if (with_token.len > 0 && http_next(&c->reply, name, NULL) == NULL)
		http_add(&c->reply, name, with_token);
}

static void on_head(void *owner, struct http_msg *head)
{
	struct proxy *p = owner;
	struct call *c = p->call;

	if (http_is_interim(head))
		return;
	if (head->status < 100 || head->status > 599) {
		call_refuse(c, API_UPSTREAM,
			    "the port's answer has no valid status");
		fail(p);
		return;
	}
	proxy_response_fields(head, p->prefix, &c->reply);
	c->reply.has_length = head->has_length;
	c->reply.length = head->length;
	if (head->websocket)
		grant_websocket(p);
	p->begun = true;
	timer_stop(&p->patience);
	call_begin(c, head->status, NULL);
	if (head->websocket)
		call_pause(c, false);
	if (!head->has_body)
		finish(p);
}

static void on_answer_body(void *owner, struct slice data)
{
	struct proxy *p = owner;

	if (!call_write(p->call, data))
		p->stream->ops->pause(p->stream, true);
}

static void on_answer_end(void *owner, UNUSED struct http_msg *trailers)
{
	finish(owner);
}

static void on_guest_drain(void *owner)
{
	const struct proxy *p = owner;

	if (p->sending)
		call_pause(p->call, false);
}

static void on_guest_error(void *owner, const struct err *e,
			   UNUSED enum http_fate fate)
{
	struct proxy *p = owner;

	p->stream = NULL;
	p->session = NULL;
	call_refuse(p->call, API_UPSTREAM, "port %d in the sandbox: %s",
		    (int)p->row->port, e->text);
	fail(p);
}

static void on_room(UNUSED void *owner)
{
}

static void on_session_close(void *owner)
{
	((struct proxy *)owner)->session = NULL;
}

static void send_request(struct proxy *p)
{
	struct call *c = p->call;
	struct slice rest = slice_skip(c->head.target, p->prefix.len);
	AUTO(http_msg_fini)
	struct http_msg request = {
		.method = c->head.method,
		.has_body = c->head.has_body,
		.has_length = c->head.has_length,
		.length = c->head.length,
		.websocket = c->head.websocket,
	};

	request.target =
		arena_join(&request.arena,
			   slice_starts(rest, S("/")) ? S("") : S("/"), rest);
	request.authority = arena_join(
		&request.arena, S("localhost:"),
		slice_str(service_number(c, (uint64_t)p->row->port)));
	proxy_request_fields(&c->head, session_find_token(c), &request);
	http_add(&request, S("x-forwarded-prefix"), p->prefix);
	p->stream->ops->send_head(p->stream, &request);
	timer_start(&p->patience, HEAD_WAIT_MS);
	p->sending = request.has_body;
	call_pause(c, !p->sending);
}

static void on_open(void *owner, struct conn *conn)
{
	static const struct http_session_events session_events = {
		.on_room = on_room, .on_close = on_session_close};
	static const struct http_stream_events stream_events = {
		on_head, on_answer_body, on_answer_end, on_guest_drain,
		on_guest_error};
	struct proxy *p = owner;

	p->session = h1_new(conn, HTTP_CLIENT, &session_events, p);
	p->stream = p->session->ops->open(p->session);
	REQUIRE(p->stream != NULL);
	p->stream->events = &stream_events;
	p->stream->owner = p;
	send_request(p);
}

static void on_link_failure(void *owner, const struct service_failure *f)
{
	struct proxy *p = owner;

	if (f->of_keeper)
		service_refuse(p->call, f);
	else
		call_refuse(p->call, API_UPSTREAM, "%s", f->cause.text);
	fail(p);
}

/* The caller's side */

static void on_gone(void *owner)
{
	release(owner);
}

static void on_caller_drain(void *owner)
{
	const struct proxy *p = owner;

	if (p->stream != NULL)
		p->stream->ops->pause(p->stream, false);
}

static void on_request_body(void *owner, struct slice data)
{
	struct proxy *p = owner;

	if (!p->begun)
		timer_start(&p->patience, HEAD_WAIT_MS);
	if (p->sending && !p->stream->ops->send_body(p->stream, data))
		call_pause(p->call, true);
}

static void on_request_end(void *owner)
{
	struct proxy *p = owner;

	if (TAKE_LEAVING(p->sending, false))
		p->stream->ops->send_end(p->stream, &(struct http_msg){0});
}

static void on_withdrawn(struct live *l, UNUSED const char *reason)
{
	struct proxy *p = CONTAINER_OF(l, struct proxy, live);

	call_refuse(p->call, API_UNAUTHORIZED,
		    "the session has been revoked, or its port closed");
	fail(p);
}

static void on_running(struct sandbox_waiter *w, const struct err *e)
{
	static const struct port_link_ops ops = {on_open, on_link_failure};
	struct proxy *p = CONTAINER_OF(w, struct proxy, waiter);

	if (e != NULL) {
		keeper_refuse_absent(p->call, e);
		fail(p);
		return;
	}
	p->link = port_link_new(p->call->server, p->row->sandbox_id,
				(uint16_t)p->row->port, &ops, p);
}

void proxy_start(struct call *c)
{
	static const struct call_events request = {
		on_gone, on_caller_drain, on_request_body, on_request_end};
	/* It has no end that a server which is leaving could wait for. */
	static const struct call_events websocket = {
		on_gone, on_caller_drain, on_request_body, on_request_end,
		.resumable = true};
	struct proxy *p = c->state;

	timer_init(&p->patience, c->server->loop, on_patience_over);
	p->live = (struct live){p->row, false, on_withdrawn};
	if (live_join(c, &p->live) < 0)
		return;
	call_hold(c, c->head.websocket ? &websocket : &request, p);
	call_pause(c, true);
	sandboxes_await(c->server, p->row->sandbox_id, &p->waiter, on_running);
}

int proxy_prepare(struct call *c)
{
	struct proxy *p = arena_alloc(&c->arena, 1, sizeof(*p));

	p->call = c;
	c->state = p;
	if (session_authorize(c, session_find_token(c), &p->row) < 0)
		return -1;
	if (!session_is_port(p->row))
		return call_fail(c, API_INVALID,
				 "only a port or protocol session has a proxy");
	/* Neither the route's first segments nor an id can hold it. */
	while (!slice_ends(p->prefix, S(LEAF)) && p->prefix.len < c->path.len)
		p->prefix = slice_head(c->path, p->prefix.len + 1);
	return 0;
}
