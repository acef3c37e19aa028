/*
 * An HTTP/2 session, on nghttp2. Each stream's window is opened only as its
 * owner takes the bytes, so one slow reader holds up no other.
 */
#include "base/buf.h"
#include "base/mem.h"
#include "http/h2_fields.h"
#include "http/h2_setup.h"

#define FRAME_HEADER_LEN 9
/* More than one read brings, so that a stream in full flow never pauses. */
#define FULL_AT (CONN_READ_MAX + 64 * KIB)
#define UNSENT_MAX (FULL_AT + HTTP_UNPAUSED_MAX + 2 * CONN_READ_MAX)
#define WORTH_A_WRITE (16 * KIB)
#define QUEUED_MAX 16384 /* frames; more than one read can call for */

struct h2 {
	struct http_session session;
	enum http_role role;
	struct loop *loop;
	struct conn *conn;
	nghttp2_session *ng;
	LIST_HEAD(, h2_stream) streams;
	struct h2_block block; /* only one arrives at a time */
	struct deferred pump, reap;
	struct timer next_turn;
	uint64_t nreads;
	bool reused, has_new_room;
	/* the peer may be gone; no stream opens until it speaks */
	bool in_doubt;
};

struct h2_stream {
	struct http_stream base;
	LIST_ENTRY(h2_stream) link;
	struct h2 *h;
	int32_t id;
	bool live; /* nghttp2 has it */
	uint64_t opened_at_read;

	bool headed, received, paused;
	size_t unacknowledged; /* delivered while paused */

	struct buf unsent;
	struct http_msg trailers;
	bool answered, ended, owes_drain;
	bool bodiless; /* the answer to HEAD */
};

static struct h2_stream *stream_of(struct http_stream *s)
{
	return CONTAINER_OF(s, struct h2_stream, base);
}

static struct h2_stream *find(struct h2 *h, int32_t id)
{
	return nghttp2_session_get_stream_user_data(h->ng, id);
}

static void stream_free(struct h2_stream *s)
{
	LIST_REMOVE(s, link);
	s->h->session.nstreams--;
	buf_fini(&s->unsent);
	http_msg_fini(&s->trailers);
	free(s);
}

static void stream_fail(struct h2_stream *s, const struct err *e,
			enum http_fate fate)
{
	const struct http_stream_events *events = TAKE(s->base.events);

	if (events != NULL)
		events->on_error(s->base.owner, e, fate);
}

static void on_reap(struct deferred *d)
{
	struct h2 *h = CONTAINER_OF(d, struct h2, reap);

	nghttp2_session_del(h->ng);
	for (struct h2_stream *s = LIST_FIRST(&h->streams), *next; s != NULL;
	     s = next) {
		next = LIST_NEXT(s, link);
		stream_free(s);
	}
	h2_block_fini(&h->block);
	free(h);
}

static bool is_closed(const struct h2 *h)
{
	return h->session.events == NULL;
}

static void end(struct h2 *h, const struct err *e)
{
	const struct http_session_events *events = TAKE(h->session.events);
	bool stale = h->reused && e->code == ERR_UNAVAILABLE;
	struct h2_stream *s;

	if (events == NULL)
		return;
	deferred_cancel(&h->pump);
	timer_stop(&h->next_turn);
	loop_defer(h->loop, &h->reap, on_reap);
	conn_close(TAKE(h->conn));
	LIST_FOREACH(s, &h->streams, link)
		stream_fail(s, e,
			    stale && !s->headed ? HTTP_UNANSWERED
						: HTTP_BROKEN);
	events->on_close(h->session.owner);
}

static void fail(struct h2 *h, enum err_code code, const char *why)
{
	struct err e;

	err_fill(&e, code, "%s", why);
	end(h, &e);
}

/* Streams that both we and nghttp2 are done with are freed only here. */
static void collect(struct h2 *h)
{
	for (struct h2_stream *s = LIST_FIRST(&h->streams), *next; s != NULL;
	     s = next) {
		next = LIST_NEXT(s, link);
		if (!s->live && s->base.events == NULL) {
			stream_free(s);
			h->has_new_room = true;
		}
	}
}

static void on_pump(struct deferred *d)
{
	struct h2 *h = CONTAINER_OF(d, struct h2, pump);
	const uint8_t *bytes = NULL;
	ssize_t n = 1;

	while (n > 0 && !is_closed(h) && conn_has_room(h->conn))
		if ((n = nghttp2_session_mem_send(h->ng, &bytes)) > 0 &&
		    !is_closed(h))
			conn_write(h->conn, slice_of(bytes, (size_t)n));
	if (n < 0)
		fail(h, ERR_FAILED, nghttp2_strerror((int)n));
	else if (!nghttp2_session_want_read(h->ng) &&
		 !nghttp2_session_want_write(h->ng))
		fail(h, ERR_UNAVAILABLE, "the HTTP/2 connection was ended");
	if (is_closed(h))
		return;
	collect(h);
	if (h->has_new_room && h->role == HTTP_CLIENT) {
		h->has_new_room = false;
		h->session.events->on_room(h->session.owner);
	}
}

static void pump_this_turn(struct h2 *h)
{
	timer_stop(&h->next_turn);
	loop_defer(h->loop, &h->pump, on_pump);
}

static void on_next_turn(struct timer *t)
{
	pump_this_turn(CONTAINER_OF(t, struct h2, next_turn));
}

/*
 * With other streams open, what has already arrived for them gets one turn, in
 * which the loop does not sleep, to join the same write.
 */
static void pump_later(struct h2 *h)
{
	if (is_closed(h) || timer_running(&h->next_turn))
		return;
	if (h->session.nstreams > 1)
		timer_start(&h->next_turn, 0);
	else
		pump_this_turn(h);
}

static void reset(struct h2_stream *s, uint32_t code)
{
	if (s->live)
		nghttp2_submit_rst_stream(s->h->ng, 0, s->id, code);
	pump_later(s->h);
}

static ssize_t on_data_wanted(nghttp2_session *ng, int32_t id,
			      UNUSED uint8_t *to, size_t room, uint32_t *flags,
			      nghttp2_data_source *source, UNUSED void *owner)
{
	struct h2_stream *s = source->ptr;
	size_t len = MIN(room, buf_len(&s->unsent));

	/* Given up: the peer has had all that there was, and now an error. */
	if (len == 0 && !s->ended)
		return s->base.events != NULL
			       ? NGHTTP2_ERR_DEFERRED
			       : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	*flags |= NGHTTP2_DATA_FLAG_NO_COPY;
	if (len < buf_len(&s->unsent) || !s->ended)
		return (ssize_t)len;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	if (s->trailers.nfields > 0) {
		AUTO(h2_fields_fini) struct h2_fields f = {0};

		h2_fields_init(&f, &s->trailers);
		*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
		if (nghttp2_submit_trailer(ng, id, f.list, f.n) < 0)
			return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	}
	return (ssize_t)len;
}

static int on_data_due(UNUSED nghttp2_session *ng, UNUSED nghttp2_frame *frame,
		       const uint8_t *header, size_t len,
		       nghttp2_data_source *source, void *owner)
{
	struct h2_stream *s = source->ptr;
	struct h2 *h = owner;

	if (is_closed(h))
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	conn_write(h->conn, slice_of(header, FRAME_HEADER_LEN));
	bool room = conn_write(h->conn, slice_head(buf_slice(&s->unsent), len));

	buf_consume(&s->unsent, len);
	return room ? 0 : NGHTTP2_ERR_PAUSE;
}

static bool ends_stream(const nghttp2_frame *f)
{
	return (f->hd.type == NGHTTP2_DATA || f->hd.type == NGHTTP2_HEADERS) &&
	       (f->hd.flags & NGHTTP2_FLAG_END_STREAM);
}

static int on_sent(UNUSED nghttp2_session *ng, const nghttp2_frame *f,
		   void *owner)
{
	struct h2 *h = owner;
	struct h2_stream *s = find(h, f->hd.stream_id);

	if (s != NULL && s->base.events != NULL && s->owes_drain &&
	    buf_len(&s->unsent) < FULL_AT / 4) {
		s->owes_drain = false;
		s->base.events->on_drain(s->base.owner);
	}
	return 0;
}

static int on_not_sent(UNUSED nghttp2_session *ng, const nghttp2_frame *f,
		       int why, void *owner)
{
	struct h2_stream *s = find(owner, f->hd.stream_id);

	if (s != NULL && why == NGHTTP2_ERR_FRAME_SIZE_ERROR &&
	    f->headers.cat != NGHTTP2_HCAT_REQUEST)
		reset(s, NGHTTP2_INTERNAL_ERROR);
	return 0;
}

static void send_head(struct http_stream *base, const struct http_msg *head)
{
	struct h2_stream *s = stream_of(base);
	struct h2 *h = s->h;
	AUTO(h2_fields_fini) struct h2_fields f = {0};
	const nghttp2_data_provider source = {{.ptr = s}, on_data_wanted};
	bool has_body = head->has_body && !s->bodiless;
	const nghttp2_data_provider *body = has_body ? &source : NULL;

	h2_fields_init(&f, head);
	pump_later(h);
	if (http_is_interim(head)) {
		nghttp2_submit_headers(h->ng, 0, s->id, NULL, f.list, f.n, s);
		return;
	}
	s->answered = true;
	s->ended = !has_body;
	if (h->role == HTTP_SERVER) {
		nghttp2_submit_response(h->ng, s->id, f.list, f.n, body);
		return;
	}
	/* It fails only for want of ids or memory; open() saw to the ids. */
	s->id = nghttp2_submit_request(h->ng, NULL, f.list, f.n, body, s);
	REQUIRE(s->id > 0);
}

static void resume(struct h2_stream *s)
{
	nghttp2_session_resume_data(s->h->ng, s->id);
	pump_later(s->h);
}

static bool send_body(struct http_stream *base, struct slice data)
{
	struct h2_stream *s = stream_of(base);

	if (s->ended || !s->live)
		return true;
	buf_put(&s->unsent, data);
	if (s->unsent.bad)
		reset(s, NGHTTP2_INTERNAL_ERROR);
	resume(s);
	if (buf_len(&s->unsent) >= WORTH_A_WRITE && !is_closed(s->h))
		pump_this_turn(s->h);
	s->owes_drain |= buf_len(&s->unsent) >= FULL_AT;
	return !s->owes_drain;
}

static void send_end(struct http_stream *base, const struct http_msg *trailers)
{
	struct h2_stream *s = stream_of(base);
	struct arena *arena = &s->trailers.arena;

	for (size_t i = 0; i < trailers->nfields; i++)
		http_add(&s->trailers,
			 arena_copy(arena, trailers->fields[i].name),
			 arena_copy(arena, trailers->fields[i].value));
	s->ended |= !s->unsent.bad;
	resume(s);
}

static void acknowledge(struct h2_stream *s)
{
	if (s->paused || s->unacknowledged == 0)
		return;
	nghttp2_session_consume_stream(s->h->ng, s->id, s->unacknowledged);
	s->unacknowledged = 0;
	pump_later(s->h);
}

/* Or a client that times out would meet the same dead connection again. */
static void cancel(struct h2_stream *s)
{
	struct h2 *h = s->h;

	reset(s, NGHTTP2_CANCEL);
	if (s->opened_at_read == h->nreads && !h->in_doubt) {
		h->in_doubt = true;
		nghttp2_submit_ping(h->ng, 0, NULL);
	}
}

static void stream_pause(struct http_stream *base, bool paused)
{
	stream_of(base)->paused = paused;
	acknowledge(stream_of(base));
}

/*
 * A server that has answered reads on to the end of the request. RFC 9113, 8.1,
 * would let it reset the stream, but curl then loses the answer.
 */
static void stream_close(struct http_stream *base)
{
	struct h2_stream *s = stream_of(base);

	base->events = NULL;
	stream_pause(base, false);
	if (s->h->role == HTTP_CLIENT && !(s->ended && s->received))
		cancel(s);
	else if (!s->answered)
		reset(s, NGHTTP2_INTERNAL_ERROR);
	else
		resume(s);
}

static struct h2_stream *stream_new(struct h2 *h)
{
	static const struct http_stream_ops ops = {
		send_head, send_body, send_end, stream_pause, stream_close};
	struct h2_stream *s = NEW(struct h2_stream);

	s->base.ops = &ops;
	s->h = h;
	s->live = true;
	s->opened_at_read = h->nreads;
	s->unsent = buf_new(UNSENT_MAX);
	LIST_INSERT_HEAD(&h->streams, s, link);
	h->session.nstreams++;
	return s;
}

static int on_block_begin(UNUSED nghttp2_session *ng,
			  UNUSED const nghttp2_frame *f, void *owner)
{
	h2_block_fini(&((struct h2 *)owner)->block);
	return 0;
}

static int on_field(nghttp2_session *ng, const nghttp2_frame *f,
		    const uint8_t *name, size_t name_len, const uint8_t *value,
		    size_t value_len, UNUSED uint8_t flags, void *owner)
{
	struct h2 *h = owner;
	struct err e;

	if (h2_block_add(&h->block, slice_of(name, name_len),
			 slice_of(value, value_len), &e) == 0)
		return 0;
	nghttp2_submit_rst_stream(ng, 0, f->hd.stream_id,
				  NGHTTP2_PROTOCOL_ERROR);
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

/* Without this, nghttp2 would drop some malformed fields and carry on. */
static int on_bad_field(UNUSED nghttp2_session *ng,
			UNUSED const nghttp2_frame *f,
			UNUSED nghttp2_rcbuf *name, UNUSED nghttp2_rcbuf *value,
			UNUSED uint8_t flags, UNUSED void *owner)
{
	return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static void on_request(struct h2 *h, const nghttp2_frame *f)
{
	struct h2_stream *s = stream_new(h);
	struct http_msg *m = &h->block.msg;
	struct err e;
	bool sound = h2_block_end(&h->block, &e) == 0;

	s->id = f->hd.stream_id;
	s->live = nghttp2_session_set_stream_user_data(h->ng, s->id, s) == 0;
	s->headed = true;
	s->received = ends_stream(f);
	s->bodiless = slice_eq(m->method, S("HEAD"));
	m->has_body = !s->received;
	h->session.events->on_request(h->session.owner, &s->base, m,
				      sound ? NULL : &e);
}

static void on_block(struct h2 *h, struct h2_stream *s)
{
	struct http_msg *m = &h->block.msg;
	struct err e;

	if (h2_block_end(&h->block, &e) < 0) {
		reset(s, NGHTTP2_PROTOCOL_ERROR);
		stream_fail(s, &e, HTTP_BROKEN);
	} else if (s->headed) {
		s->base.events->on_end(s->base.owner, m);
	} else {
		s->headed = !http_is_interim(m);
		m->has_body = !s->received;
		s->base.events->on_head(s->base.owner, m);
	}
}

static int on_frame(UNUSED nghttp2_session *ng, const nghttp2_frame *f,
		    void *owner)
{
	struct h2 *h = owner;
	struct h2_stream *s = find(h, f->hd.stream_id);
	struct http_msg none = {0};
	bool is_block = f->hd.type == NGHTTP2_HEADERS;

	if (is_closed(h))
		return NGHTTP2_ERR_CALLBACK_FAILURE;
	h->has_new_room |= f->hd.type == NGHTTP2_SETTINGS;
	if (is_block && f->headers.cat == NGHTTP2_HCAT_REQUEST)
		on_request(h, f);
	if (s == NULL)
		return 0;
	s->received |= ends_stream(f);
	if (s->base.events != NULL && is_block)
		on_block(h, s);
	else if (s->base.events != NULL && ends_stream(f))
		s->base.events->on_end(s->base.owner, &none);
	return 0;
}

static int on_chunk(nghttp2_session *ng, UNUSED uint8_t flags, int32_t id,
		    const uint8_t *data, size_t len, void *owner)
{
	struct h2_stream *s = find(owner, id);

	nghttp2_session_consume_connection(ng, len);
	if (s == NULL)
		return 0;
	if (s->base.events != NULL)
		s->base.events->on_body(s->base.owner, slice_of(data, len));
	s->unacknowledged += len;
	acknowledge(s);
	return 0;
}

static int on_stream_closed(UNUSED nghttp2_session *ng, int32_t id,
			    uint32_t code, void *owner)
{
	struct h2 *h = owner;
	struct h2_stream *s = find(h, id);
	struct err e;

	if (s == NULL)
		return 0;
	s->live = false;
	h->reused = true;
	pump_later(h);
	if (s->base.events == NULL ||
	    (code == NGHTTP2_NO_ERROR && s->received && s->ended))
		return 0;
	err_fill(&e, ERR_UNAVAILABLE, "the stream was reset with %s",
		 nghttp2_http2_strerror(code));
	stream_fail(s, &e,
		    code == NGHTTP2_REFUSED_STREAM ? HTTP_REFUSED
						   : HTTP_BROKEN);
	return 0;
}

static void on_data(void *owner, struct slice data)
{
	struct h2 *h = owner;

	h->nreads++;
	h->has_new_room |= TAKE_LEAVING(h->in_doubt, false);

	ssize_t n = nghttp2_session_mem_recv(h->ng, data.ptr, data.len);

	if (n < 0)
		fail(h, ERR_INVALID, nghttp2_strerror((int)n));
	else if (nghttp2_session_get_outbound_queue_size(h->ng) > QUEUED_MAX)
		fail(h, ERR_LIMIT, "the peer asks, and does not listen");
	pump_later(h);
}

static void on_eof(void *owner)
{
	fail(owner, ERR_UNAVAILABLE, "the connection closed");
}

static void on_drain(void *owner)
{
	pump_later(owner);
}

static void on_error(void *owner, const struct err *e)
{
	end(owner, e);
}

static struct http_stream *session_open(struct http_session *s)
{
	struct h2 *h = CONTAINER_OF(s, struct h2, session);
	uint32_t most = nghttp2_session_get_remote_settings(
		h->ng, NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);

	if (is_closed(h) || h->in_doubt ||
	    s->nstreams >= MIN(most, HTTP_STREAMS_MAX) ||
	    !nghttp2_session_check_request_allowed(h->ng))
		return NULL;
	return &stream_new(h)->base;
}

static void session_feed(struct http_session *s, struct slice data)
{
	on_data(CONTAINER_OF(s, struct h2, session), data);
}

static void session_end(struct http_session *s, const struct err *e)
{
	end(CONTAINER_OF(s, struct h2, session), e);
}

static nghttp2_session_callbacks *callbacks_new(void)
{
	nghttp2_session_callbacks *c = NULL;

	REQUIRE(nghttp2_session_callbacks_new(&c) == 0);
	nghttp2_session_callbacks_set_on_begin_headers_callback(c,
								on_block_begin);
	nghttp2_session_callbacks_set_on_header_callback(c, on_field);
	nghttp2_session_callbacks_set_on_invalid_header_callback2(c,
								  on_bad_field);
	nghttp2_session_callbacks_set_on_frame_recv_callback(c, on_frame);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(c, on_chunk);
	nghttp2_session_callbacks_set_on_stream_close_callback(
		c, on_stream_closed);
	nghttp2_session_callbacks_set_send_data_callback(c, on_data_due);
	nghttp2_session_callbacks_set_on_frame_send_callback(c, on_sent);
	nghttp2_session_callbacks_set_on_frame_not_send_callback(c,
								 on_not_sent);
	return c;
}

struct http_session *h2_new(struct conn *c, enum http_role role,
			    const struct http_session_events *events,
			    void *owner)
{
	static const struct http_session_ops ops = {session_open, session_feed,
						    session_end};
	static const struct conn_events conn_events = {
		.on_data = on_data,
		.on_eof = on_eof,
		.on_drain = on_drain,
		.on_error = on_error,
	};
	struct h2 *h = NEW(struct h2);

	h->session = (struct http_session){&ops, events, owner, 0};
	h->role = role;
	h->loop = conn_loop(c);
	h->conn = c;
	timer_init(&h->next_turn, h->loop, on_next_turn);
	conn_own(c, &conn_events, h);
	h->ng = h2_setup(role, callbacks_new(), h);
	pump_later(h);
	return &h->session;
}
