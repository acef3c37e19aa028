#include "server/dispatch.h"

#include <stdio.h>
#include <time.h>

#include "base/mem.h"
#include "server/fleet/fleet.h"
#include "server/gate.h"
#include "server/log.h"
#include "server/sandboxes.h"
#include "server/share.h"
#include "server/steps.h"

#define UNCHECKED_BODY_MAX (64 * KIB)
/* Requests that no worker has seen yet: from known callers, and from others. */
#define UNSEEN_KNOWN_MAX 4096
#define UNSEEN_UNKNOWN_MAX 512
/* A body, and a whole answer, must move this much or end in this time. */
#define PACE_BYTES (16 * KIB)
#define PACE_MS 30000

enum phase {
	PHASE_READING, /* its body */
	PHASE_WORKING, /* a worker has it, or then() is due */
	PHASE_HANDLED, /* within then() */
	PHASE_HELD,
	PHASE_OVER,
};

struct request {
	struct call call;
	enum phase phase;
	struct http_stream *stream; /* NULL once the caller has left */
	bool *known;
	size_t *unseen; /* the count that it is in, or NULL */
	uint64_t began_us;
	struct deferred later, reap;

	/* The body. What comes while nobody can take it waits in `early`. */
	struct buf early;
	bool ended, end_delivered, paused, invited;
	bool identified;
	size_t unpaced;
	struct timer pace;

	struct job job;
	struct replay replay;
	int (*work)(struct call *c);
	void (*then)(struct call *c);
	int result;

	const struct call_events *events;
	void *owner;
	bool answering; /* its head has been sent */
};

static struct request *request_of(struct call *c)
{
	return CONTAINER_OF(c, struct request, call);
}

static uint64_t clock_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static void on_reap(struct deferred *d)
{
	struct request *r = CONTAINER_OF(d, struct request, reap);
	struct call *c = &r->call;

	share_leave(c);
	call_fini(c);
	buf_fini(&r->early);
	free(r);
}

/* The route's pattern, never the path: a proxied one may hold anything. */
static void report(const struct request *r, uint16_t status)
{
	const struct call *c = &r->call;
	uint64_t us = clock_us() - r->began_us;

	metrics_count_call(c->route, c->principal.tenant, status, us);
	server_log("info", "request",
		   json_pack("{ss so ss* si sI ss* ss* ss*}", "request_id",
			     c->request_id, "method",
			     json_bytes(slice_head(c->head.method, 16)),
			     "route", c->route != NULL ? c->route->path : NULL,
			     "status", status, "duration_us", (json_int_t)us,
			     "tenant", c->principal.tenant, "key_id",
			     c->principal.key_id, "sandbox_id",
			     c->sandbox != NULL ? c->sandbox->id : NULL));
}

static void mark_seen(struct request *r)
{
	const struct call *c = &r->call;

	if (r->unseen != NULL)
		--*TAKE(r->unseen);
	if (r->stream != NULL &&
	    (c->principal.tenant != NULL || c->sandbox != NULL))
		*r->known = true;
}

static void let_go(struct request *r)
{
	struct http_stream *stream = TAKE(r->stream);

	if (stream != NULL)
		stream->ops->close(stream);
}

static void end(struct request *r)
{
	/* As nginx has it: the caller left before there was an answer. */
	report(r, r->answering ? r->call.reply.status : 499);
	r->phase = PHASE_OVER;
	mark_seen(r);
	let_go(r);
	if (r->call.using[0] != '\0')
		sandboxes_end_use(&r->call);
	timer_stop(&r->pace);
	deferred_cancel(&r->later);
	LIST_REMOVE(&r->call, link);
	loop_defer(r->call.server->loop, &r->reap, on_reap);
}

static bool is_streamed(const struct request *r)
{
	const struct route *route = r->call.route;

	return route != NULL &&
	       (route->body == BODY_STREAMED || r->call.head.websocket);
}

static void update_pause(struct request *r)
{
	bool wanted = r->phase == PHASE_READING ||
		      (r->phase == PHASE_HELD && !r->paused &&
		       buf_len(&r->early) == 0);

	if (r->stream != NULL && !r->ended)
		r->stream->ops->pause(r->stream, !wanted);
}

static void submit(struct request *r, void (*run)(struct job *j),
		   void (*done)(struct job *j))
{
	r->phase = PHASE_WORKING;
	r->job = (struct job){run, done};
	timer_stop(&r->pace);
	deferred_cancel(&r->later);
	update_pause(r);
	workers_submit(r->call.server->workers, &r->job);
}

static void add_usual(struct call *c, struct slice name, struct slice value)
{
	if (value.len > 0 && http_next(&c->reply, name, NULL) == NULL)
		http_add(&c->reply, name, value);
}

static void send_head(struct request *r, const char *type)
{
	struct call *c = &r->call;

	add_usual(c, S("content-type"), slice_str(type));
	add_usual(c, S("x-request-id"), slice_str(c->request_id));
	add_usual(c, S("cache-control"), S("no-store"));
	add_usual(c, S("x-content-type-options"), S("nosniff"));
	if (c->reply.status == 401)
		add_usual(c, S("www-authenticate"), S("Bearer"));
	c->reply.reason = http_reason(c->reply.status);
	c->reply.has_body &= !slice_eq(c->head.method, S("HEAD")) &&
			     c->reply.status != 204 && c->reply.status != 304;
	r->answering = r->stream != NULL;
	if (r->stream != NULL)
		r->stream->ops->send_head(r->stream, &c->reply);
}

static void send_end(struct request *r)
{
	if (r->stream != NULL && r->call.reply.has_body)
		r->stream->ops->send_end(r->stream, &(struct http_msg){0});
	end(r);
}

/* The rest of an answer that is too long to be given to the stream at once. */
static void on_answer_drain(void *owner)
{
	struct request *r = owner;
	struct slice *rest = &r->call.answer_bytes;
	bool room = true;

	while (room && rest->len > 0) {
		room = call_write(&r->call, slice_head(*rest, CONN_READ_MAX));
		*rest = slice_skip(*rest, CONN_READ_MAX);
	}
	if (rest->len == 0)
		send_end(r);
	else
		timer_start(&r->pace, PACE_MS * (CONN_READ_MAX / PACE_BYTES));
}

static void on_answer_unwanted(UNUSED void *owner)
{
}

static void send_answer(struct request *r)
{
	static const struct call_events sending = {on_answer_unwanted,
						   on_answer_drain};
	struct call *c = &r->call;

	REQUIRE(c->reply.status != 0);
	call_write_out(c);
	/* Only a read can be refused this late, and lose nothing. */
	if (!slice_eq(c->head.method, S("GET")))
		share_hold_anyway(c, c->answer_bytes.len);
	else if (share_hold(c, c->answer_bytes.len) < 0)
		call_write_out(c);
	c->reply.websocket = false;
	c->reply.has_length = true;
	c->reply.length = c->answer_bytes.len;
	c->reply.has_body = c->answer_bytes.len > 0;
	send_head(r, c->answer_type);
	r->phase = PHASE_HELD;
	r->events = &sending;
	r->owner = r;
	on_answer_drain(r);
}

static void run_settle(struct job *j)
{
	struct request *r = CONTAINER_OF(j, struct request, job);

	steps_settle(&r->call, &r->replay);
}

static void on_settled(struct job *j)
{
	send_answer(CONTAINER_OF(j, struct request, job));
}

void call_finish(struct call *c)
{
	struct request *r = request_of(c);

	REQUIRE(r->phase != PHASE_OVER);
	if (r->answering)
		send_end(r);
	else if (r->replay.unsettled)
		submit(r, run_settle, on_settled);
	else if (r->stream == NULL)
		end(r);
	else
		send_answer(r);
}

void call_abort(struct call *c)
{
	REQUIRE(request_of(c)->phase != PHASE_OVER);
	end(request_of(c));
}

void call_begin(struct call *c, uint16_t status, const char *type)
{
	struct request *r = request_of(c);

	c->reply.status = status;
	c->reply.has_body = true;
	if (c->reply.websocket)
		r->ended = r->end_delivered = false;
	send_head(r, type);
	update_pause(r);
}

bool call_write(struct call *c, struct slice data)
{
	struct http_stream *s = request_of(c)->stream;

	return s == NULL || !c->reply.has_body || s->ops->send_body(s, data);
}

/* Tells a held call's handler that it is over. */
static void take_away(struct request *r)
{
	let_go(r);
	r->events->on_gone(r->owner);
	end(r);
}

static bool is_listening(const struct request *r)
{
	return r->phase == PHASE_HELD && !r->paused && is_streamed(r) &&
	       r->events->on_body != NULL;
}

static void deliver_end(struct request *r)
{
	bool has_begun = !r->call.head.websocket || r->answering;

	if (is_listening(r) && r->ended && has_begun &&
	    buf_len(&r->early) == 0 && !TAKE_LEAVING(r->end_delivered, true) &&
	    r->events->on_end != NULL)
		r->events->on_end(r->owner);
}

static void on_catch_up(struct deferred *d)
{
	struct request *r = CONTAINER_OF(d, struct request, later);

	if ((r->stream == NULL && !r->events->persists) ||
	    (r->call.server->draining && r->events->resumable)) {
		take_away(r);
		return;
	}
	if (is_listening(r) && buf_len(&r->early) > 0) {
		AUTO(buf_fini)
		struct buf data = TAKE_LEAVING(r->early, buf_new(r->early.cap));

		r->events->on_body(r->owner, buf_slice(&data));
	}
	deliver_end(r);
	update_pause(r);
}

static void invite_body(struct request *r)
{
	if (r->stream != NULL && !r->ended && !r->answering &&
	    !TAKE_LEAVING(r->invited, true) &&
	    http_lists(&r->call.head, S("expect"), S("100-continue")))
		r->stream->ops->send_head(
			r->stream,
			&(struct http_msg){.status = 100,
					   .reason = http_reason(100)});
}

void call_hold(struct call *c, const struct call_events *events, void *owner)
{
	struct request *r = request_of(c);

	REQUIRE(r->phase == PHASE_HANDLED || r->phase == PHASE_HELD);
	r->phase = PHASE_HELD;
	r->events = events;
	r->owner = owner;
	if (events->on_body != NULL)
		invite_body(r);
	loop_defer(c->server->loop, &r->later, on_catch_up);
}

void call_pause(struct call *c, bool paused)
{
	struct request *r = request_of(c);

	r->paused = paused;
	update_pause(r);
	if (!paused && r->phase == PHASE_HELD)
		loop_defer(c->server->loop, &r->later, on_catch_up);
}

static void on_worked(struct job *j)
{
	struct request *r = CONTAINER_OF(j, struct request, job);
	struct call *c = &r->call;
	bool replayed = r->replay.found && !c->route->replays_itself;

	mark_seen(r);
	if (c->uses_sandbox && r->result == 0)
		snprintf(c->using, sizeof(c->using), "%s", c->sandbox->id);
	r->phase = PHASE_HANDLED;
	if (c->elsewhere != NULL)
		fleet_relay(c);
	else if (r->result == 0 && r->then != NULL && !replayed)
		r->then(c);
	if (r->phase != PHASE_HANDLED)
		return;
	if (r->result < 0 && r->answering)
		call_abort(c);
	else
		call_finish(c);
}

static void run_more(struct job *j)
{
	struct request *r = CONTAINER_OF(j, struct request, job);

	r->result = steps_continue(&r->call, r->work);
}

static void on_then_due(struct deferred *d)
{
	on_worked(&CONTAINER_OF(d, struct request, later)->job);
}

void call_continue(struct call *c, int (*work)(struct call *c),
		   void (*then)(struct call *c))
{
	struct request *r = request_of(c);

	REQUIRE(r->phase == PHASE_HANDLED || r->phase == PHASE_HELD);
	r->work = work;
	r->then = then;
	r->phase = PHASE_WORKING;
	if (work != NULL)
		submit(r, run_more, on_worked);
	else
		loop_defer(c->server->loop, &r->later, on_then_due);
}

static void run_route(struct job *j)
{
	struct request *r = CONTAINER_OF(j, struct request, job);

	r->result = steps_begin(&r->call, &r->replay);
}

static void start_route(struct request *r)
{
	r->then = r->call.route->then;
	submit(r, run_route, on_worked);
}

static void run_identify(struct job *j)
{
	struct request *r = CONTAINER_OF(j, struct request, job);
	struct call *c = &r->call;

	r->result = steps_identify(c);
	if (r->result == 0)
		r->result = share_hold(c, c->head.has_length
						  ? (size_t)c->head.length
						  : c->body.cap);
}

static void gather(struct request *r, struct slice data);

static void on_identified(struct job *j)
{
	struct request *r = CONTAINER_OF(j, struct request, job);
	AUTO(buf_fini) struct buf early = TAKE_LEAVING(r->early, buf_new(0));

	mark_seen(r);
	if (r->result < 0 || r->stream == NULL) {
		call_finish(&r->call);
		return;
	}
	r->phase = PHASE_READING;
	r->identified = true;
	invite_body(r);
	update_pause(r);
	timer_start(&r->pace, PACE_MS);
	gather(r, buf_slice(&early));
}

/* For a body that the route wants whole. */
static void gather(struct request *r, struct slice data)
{
	struct call *c = &r->call;

	buf_put(&c->body, data);
	r->unpaced += data.len;
	if (c->body.bad) {
		gate_refuse_size(c);
		call_finish(c);
	} else if (buf_len(&c->body) > UNCHECKED_BODY_MAX && !r->identified) {
		submit(r, run_identify, on_identified);
	} else if (r->ended) {
		start_route(r);
	} else if (r->unpaced >= PACE_BYTES) {
		r->unpaced = 0;
		timer_start(&r->pace, PACE_MS);
	}
}

static void on_too_slow(struct timer *t)
{
	struct request *r = CONTAINER_OF(t, struct request, pace);

	call_refuse(&r->call, API_TOO_SLOW, "the body came too slowly");
	(r->answering ? call_abort : call_finish)(&r->call);
}

static void on_left(struct request *r)
{
	if (r->phase == PHASE_READING)
		end(r);
	else if (r->phase == PHASE_HELD && !r->events->persists)
		take_away(r);
}

static void on_body(void *owner, struct slice data)
{
	struct request *r = owner;

	if (r->phase == PHASE_READING) {
		gather(r, data);
	} else if (r->call.route == NULL || (r->call.route->body == BODY_NONE &&
					     !r->call.head.websocket)) {
		return;
	} else if (is_listening(r) && buf_len(&r->early) == 0) {
		r->events->on_body(r->owner, data);
	} else {
		buf_put(&r->early, data);
		update_pause(r);
		if (r->early.bad) {
			let_go(r);
			on_left(r);
		}
	}
}

static void on_end(void *owner, UNUSED struct http_msg *trailers)
{
	struct request *r = owner;

	r->ended = true;
	if (r->phase == PHASE_READING)
		start_route(r);
	else
		deliver_end(r);
}

static void on_drain(void *owner)
{
	const struct request *r = owner;

	if (r->phase == PHASE_HELD && r->events->on_drain != NULL)
		r->events->on_drain(r->owner);
}

static void on_error(void *owner, UNUSED const struct err *e,
		     UNUSED enum http_fate fate)
{
	struct request *r = owner;

	r->stream = NULL;
	on_left(r);
}

/* A body that did not come with its head is waited for only under a key. */
static void on_body_is_late(struct deferred *d)
{
	submit(CONTAINER_OF(d, struct request, later), run_identify,
	       on_identified);
}

static int count_unseen(struct request *r)
{
	static size_t known, unknown;
	size_t *count = *r->known ? &known : &unknown;

	if (*count >= (*r->known ? UNSEEN_KNOWN_MAX : UNSEEN_UNKNOWN_MAX))
		return call_fail(&r->call, API_CAPACITY,
				 "too many requests are waiting");
	r->unseen = count;
	++*count;
	return 0;
}

static void start(struct request *r)
{
	struct call *c = &r->call;
	enum route_body kind = c->route->body;

	c->body = buf_new(route_body_max(c->route));
	/* E2B's header rules have keys in them. */
	c->body.wipe = r->early.wipe =
		kind == BODY_BYTES || c->route->access == ACCESS_E2B_KEY;
	if (r->ended || kind == BODY_NONE || kind == BODY_STREAMED)
		start_route(r);
	else
		loop_defer(c->server->loop, &r->later, on_body_is_late);
}

void dispatch(struct server *s, struct http_stream *stream,
	      struct http_msg *head, const struct err *fault, bool *known,
	      bool relayed)
{
	static const struct http_stream_events events = {
		.on_body = on_body,
		.on_end = on_end,
		.on_drain = on_drain,
		.on_error = on_error,
	};
	struct request *r = NEW(struct request);
	struct call *c = &r->call;

	c->server = s;
	c->relayed = relayed;
	c->head = TAKE_LEAVING(*head, (struct http_msg){0});
	id_new("req_", c->request_id);
	LIST_INSERT_HEAD(&s->calls, c, link);
	r->stream = stream;
	r->known = known;
	r->began_us = clock_us();
	r->early = buf_new(HTTP_UNPAUSED_MAX + CONN_READ_MAX);
	r->ended = fault != NULL || !c->head.has_body;
	timer_init(&r->pace, s->loop, on_too_slow);
	stream->events = &events;
	stream->owner = r;
	if (fault != NULL)
		call_refuse(c,
			    fault->code == ERR_LIMIT ? API_HEAD_TOO_LARGE
						     : API_INVALID,
			    "%s", fault->text);
	if (fault != NULL || gate_admit(c) < 0 || count_unseen(r) < 0)
		call_finish(c);
	else
		start(r);
}

void dispatch_drain(struct server *s)
{
	struct call *c;

	LIST_FOREACH(c, &s->calls, link)
		if (request_of(c)->phase == PHASE_HELD)
			loop_defer(s->loop, &request_of(c)->later, on_catch_up);
}

bool dispatch_end_one(struct server *s)
{
	struct call *c;

	LIST_FOREACH(c, &s->calls, link) {
		if (request_of(c)->phase == PHASE_HELD) {
			take_away(request_of(c));
			return true;
		}
	}
	return false;
}
