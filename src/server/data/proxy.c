#include "server/data/proxy.h"

#include "server/data/keeper.h"
#include "server/data/live.h"
#include "server/data/port_link.h"
#include "server/data/proxy_fields.h"

#define LEAF "/proxy"
#define SESSION_HEAD_WAIT_MS 120000

static void release(struct proxy *p)
{
	struct http_stream *stream = TAKE(p->stream);
	struct http_session *session = TAKE(p->session);
	struct err e;

	p->ops->on_release(p);
	timer_stop(&p->patience);
	sandbox_waiter_cancel(&p->waiter);
	port_link_free(TAKE(p->link));
	if (stream != NULL)
		stream->ops->close(stream);
	err_fill(&e, ERR_UNAVAILABLE, "the request is over");
	if (session != NULL)
		session->ops->end(session, &e);
}

void proxy_fail(struct proxy *p)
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
		    p->port, p->head_wait_ms / 1000);
	proxy_fail(p);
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
		proxy_fail(p);
		return;
	}
	p->ops->compose_answer(p, head);
	c->reply.has_length = head->has_length;
	c->reply.length = head->length;
	if (head->websocket)
		c->reply.websocket = p->sending = true;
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
		    p->port, e->text);
	proxy_fail(p);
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
	AUTO(http_msg_fini)
	struct http_msg request = {
		.method = c->head.method,
		.has_body = c->head.has_body,
		.has_length = c->head.has_length,
		.length = c->head.length,
		.websocket = c->head.websocket,
	};

	p->ops->compose_request(p, &request);
	p->stream->ops->send_head(p->stream, &request);
	timer_start(&p->patience, (uint64_t)p->head_wait_ms);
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

	if (f->port_is_closed && p->stream == NULL &&
	    p->ops->on_closed != NULL) {
		port_link_free(TAKE(p->link));
		p->ops->on_closed(p);
		return;
	}
	if (f->of_keeper)
		service_refuse(p->call, f);
	else
		call_refuse(p->call, API_UPSTREAM, "%s", f->cause.text);
	proxy_fail(p);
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
		timer_start(&p->patience, (uint64_t)p->head_wait_ms);
	if (p->sending && !p->stream->ops->send_body(p->stream, data))
		call_pause(p->call, true);
}

static void on_request_end(void *owner)
{
	struct proxy *p = owner;

	if (TAKE_LEAVING(p->sending, false))
		p->stream->ops->send_end(p->stream, &(struct http_msg){0});
}

void proxy_connect(struct proxy *p)
{
	static const struct port_link_ops ops = {on_open, on_link_failure};

	p->link = port_link_new(p->call->server, p->call->sandbox->id, p->port,
				&ops, p);
}

static void on_running(struct sandbox_waiter *w, const struct err *e)
{
	struct proxy *p = CONTAINER_OF(w, struct proxy, waiter);

	if (e != NULL) {
		keeper_refuse_absent(p->call, e);
		proxy_fail(p);
		return;
	}
	proxy_connect(p);
}

void proxy_carry(struct proxy *p)
{
	static const struct call_events request = {
		on_gone, on_caller_drain, on_request_body, on_request_end};
	/* It has no end that a server which is leaving could wait for. */
	static const struct call_events websocket = {
		on_gone, on_caller_drain, on_request_body, on_request_end,
		.resumable = true};
	struct call *c = p->call;

	timer_init(&p->patience, c->server->loop, on_patience_over);
	call_hold(c, c->head.websocket ? &websocket : &request, p);
	call_pause(c, true);
	sandboxes_await(c->server, c->sandbox->id, &p->waiter, on_running);
}

/* A port session's */

/* In the call's arena. */
struct session_proxy {
	struct proxy proxy;
	struct session_row *row;
	struct slice prefix; /* the caller's path, up to and with LEAF */
	struct live live;
};

static struct session_proxy *session_of(struct proxy *p)
{
	return CONTAINER_OF(p, struct session_proxy, proxy);
}

static void compose_request(struct proxy *p, struct http_msg *request)
{
	struct call *c = p->call;
	struct slice prefix = session_of(p)->prefix;
	struct slice rest = slice_skip(c->head.target, prefix.len);

	request->target =
		arena_join(&request->arena,
			   slice_starts(rest, S("/")) ? S("") : S("/"), rest);
	request->authority = arena_join(&request->arena, S("localhost:"),
					slice_str(service_number(c, p->port)));
	proxy_request_fields(&c->head, session_find_token(c), request);
	http_add(request, S("x-forwarded-prefix"), prefix);
}

static void compose_answer(struct proxy *p, const struct http_msg *head)
{
	struct call *c = p->call;
	struct slice name = S("sec-websocket-protocol");
	struct slice with_token = session_protocol(c, true);

	proxy_response_fields(head, session_of(p)->prefix, &c->reply);
	/* A browser insists on one of those that it offered. */
	if (head->websocket && with_token.len > 0 &&
	    http_next(&c->reply, name, NULL) == NULL)
		http_add(&c->reply, name, with_token);
}

static void on_release(struct proxy *p)
{
	live_leave(&session_of(p)->live);
}

static void on_withdrawn(struct live *l, UNUSED const char *reason)
{
	struct proxy *p = &CONTAINER_OF(l, struct session_proxy, live)->proxy;

	call_refuse(p->call, API_UNAUTHORIZED,
		    "the session has been revoked, or its port closed");
	proxy_fail(p);
}

void proxy_start(struct call *c)
{
	static const struct proxy_ops ops = {compose_request, compose_answer,
					     on_release};
	struct session_proxy *s = c->state;

	s->proxy = (struct proxy){c, &ops, (uint16_t)s->row->port,
				  SESSION_HEAD_WAIT_MS};
	s->live = (struct live){s->row, false, on_withdrawn};
	if (live_join(c, &s->live) == 0)
		proxy_carry(&s->proxy);
}

int proxy_prepare(struct call *c)
{
	struct session_proxy *s = arena_alloc(&c->arena, 1, sizeof(*s));

	c->state = s;
	if (session_authorize(c, session_find_token(c), &s->row) < 0)
		return -1;
	if (!session_is_port(s->row))
		return call_fail(c, API_INVALID,
				 "only a port or protocol session has a proxy");
	/* Neither the route's first segments nor an id can hold it. */
	while (!slice_ends(s->prefix, S(LEAF)) && s->prefix.len < c->path.len)
		s->prefix = slice_head(c->path, s->prefix.len + 1);
	return 0;
}
