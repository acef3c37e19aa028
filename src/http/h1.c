/* An HTTP/1.1 session: one stream at a time, or a WebSocket's tunnel. */
#include "base/mem.h"
#include "http/h1_parse.h"
#include "http/h1_write.h"
#include "http/session.h"

struct h1 {
	struct http_session session;
	struct http_stream stream;
	enum http_role role;
	struct conn *conn;
	struct h1_parser parser;
	struct h1_writer writer;
	struct deferred advance, reap;
	struct buf ahead; /* read before its turn */

	/* Of the current stream. */
	bool receiving, sending; /* these directions have yet to end */
	bool paused, wants_websocket, tunnel;
	bool awaits_continue; /* the peer may never send the body */
	bool heard;	      /* anything of the response */
	bool sent_body;
	uint8_t body_tail[4]; /* the last bytes of it */
	bool ruined;	      /* what we sent cannot be completed */

	bool reused, eof;
};

static struct h1 *h1_of(struct http_stream *s)
{
	return CONTAINER_OF(s, struct h1, stream);
}

static bool is_closed(const struct h1 *h)
{
	return h->session.events == NULL;
}

static void on_reap(struct deferred *d)
{
	struct h1 *h = CONTAINER_OF(d, struct h1, reap);

	h1_parser_fini(&h->parser);
	buf_fini(&h->ahead);
	free(h);
}

/* Whether a plain close would tell the peer a lie, or leave it talking. */
static bool needs_reset(const struct h1 *h)
{
	if (h->role == HTTP_CLIENT && h->receiving)
		return true;
	return h->sending && h->writer.framing == H1_UNTIL_CLOSE;
}

static void end(struct h1 *h, const struct err *e)
{
	const struct http_session_events *events = TAKE(h->session.events);
	const struct http_stream_events *stream = TAKE(h->stream.events);
	bool stale = h->role == HTTP_CLIENT && h->reused && !h->heard &&
		     e != NULL && e->code == ERR_UNAVAILABLE;

	if (events == NULL)
		return;
	deferred_cancel(&h->advance);
	loop_defer(conn_loop(h->conn), &h->reap, on_reap);
	(needs_reset(h) ? conn_abort : conn_close)(TAKE(h->conn));
	if (stream != NULL) {
		REQUIRE(e != NULL);
		stream->on_error(h->stream.owner, e,
				 stale ? HTTP_UNANSWERED : HTTP_BROKEN);
	}
	events->on_close(h->session.owner);
}

static void fail(struct h1 *h, enum err_code code, const char *why)
{
	struct err e;

	err_fill(&e, code, "%s", why);
	end(h, &e);
}

static void begin_stream(struct h1 *h)
{
	h->session.nstreams = 1;
	h->receiving = h->sending = true;
	h->heard = false;
	h->writer.framing = H1_NO_BODY;
}

static void on_request(struct h1 *h, const struct err *fault)
{
	struct http_msg *m = &h->parser.msg;

	begin_stream(h);
	h->receiving = fault == NULL && m->has_body;
	h->wants_websocket = fault == NULL && m->websocket;
	h->awaits_continue =
		h->receiving && http_lists(m, S("expect"), S("100-continue"));
	h->writer.to_1_0 = h->parser.is_1_0;
	h->writer.to_head = slice_eq(m->method, S("HEAD"));
	h->writer.last = fault != NULL || !h->parser.keep_alive ||
			 slice_eq(m->method, S("CONNECT"));
	h->session.events->on_request(h->session.owner, &h->stream, m, fault);
}

static void open_tunnel(struct h1 *h)
{
	h->tunnel = h->receiving = h->sending = h->writer.last = true;
	h->writer.framing = H1_UNTIL_CLOSE;
}

static void on_response(struct h1 *h)
{
	struct http_msg *m = &h->parser.msg;

	if (m->status == 101 && !(m->websocket && h->wants_websocket)) {
		fail(h, ERR_INVALID, "it switched protocols unasked");
		return;
	}
	if (m->websocket) {
		open_tunnel(h);
		m->has_body = true;
		m->has_length = false;
	} else if (!http_is_interim(m)) {
		h->receiving = m->has_body;
		/* Either may mean that the body went unread. */
		h->writer.last |=
			h->sending || (h->sent_body && m->status >= 300);
		h->writer.last |= !h->parser.keep_alive;
	}
	h->stream.events->on_head(h->stream.owner, m);
}

static void on_advance(struct deferred *d);

static void advance_later(struct h1 *h)
{
	loop_defer(conn_loop(h->conn), &h->advance, on_advance);
}

static void deliver_body(struct h1 *h, struct slice data)
{
	h->awaits_continue = false;
	if (h->stream.events != NULL)
		h->stream.events->on_body(h->stream.owner, data);
}

static void deliver_end(struct h1 *h, struct http_msg *trailers)
{
	h->receiving = h->awaits_continue = false;
	if (h->stream.events != NULL)
		h->stream.events->on_end(h->stream.owner, trailers);
	else
		advance_later(h);
}

static bool wants_input(const struct h1 *h)
{
	if (is_closed(h) || h->ruined)
		return false;
	if (h->session.nstreams > 0)
		return h->receiving;
	/* A client that does not read its answers gets no more of them. */
	return h->role == HTTP_SERVER && conn_has_room(h->conn);
}

/* Leaves in *in whatever belongs to a later stream. */
static void consume(struct h1 *h, struct slice *in)
{
	struct err e;

	while (wants_input(h) && !h->tunnel) {
		switch (h1_parse(&h->parser, in, &e)) {
		case H1_MORE:
			return;
		case H1_HEAD:
			if (h->role == HTTP_SERVER)
				on_request(h, NULL);
			else
				on_response(h);
			break;
		case H1_BODY:
			deliver_body(h, h->parser.body);
			break;
		case H1_END:
			deliver_end(h, &h->parser.msg);
			break;
		case H1_ERROR:
			if (h->session.nstreams > 0) {
				end(h, &e);
				return;
			}
			on_request(h, &e);
			break;
		}
	}
	if (wants_input(h) && in->len > 0) {
		deliver_body(h, *in);
		*in = S("");
	}
}

static void update_pause(struct h1 *h)
{
	conn_pause(h->conn,
		   (h->paused && h->receiving) || buf_len(&h->ahead) > 0);
}

static void on_data(void *owner, struct slice data)
{
	struct h1 *h = owner;

	h->heard = true;
	if (buf_len(&h->ahead) == 0)
		consume(h, &data);
	if (is_closed(h))
		return;
	if (data.len > 0 && h->role == HTTP_CLIENT) {
		/* Unasked for: never to be taken for the next answer. */
		h->writer.last = true;
		advance_later(h);
		return;
	}
	buf_put(&h->ahead, data);
	if (h->ahead.bad)
		fail(h, ERR_LIMIT, "too many requests are pipelined");
	else
		update_pause(h);
}

/* Only over plain TCP do clients end their direction and still listen. */
static bool may_half_close(const struct h1 *h)
{
	return h->tunnel ||
	       (h->role == HTTP_SERVER && conn_ssl(h->conn) == NULL &&
		!h->session.eof_is_leaving);
}

static void handle_eof(struct h1 *h)
{
	struct http_msg none = {0};

	if (h->session.nstreams == 0) {
		end(h, NULL);
	} else if (h->receiving &&
		   (h->tunnel || h1_parser_needs_eof(&h->parser))) {
		h->writer.last = true;
		deliver_end(h, &none);
	} else if (h->receiving || !may_half_close(h)) {
		fail(h, ERR_UNAVAILABLE, "the connection closed early");
	}
}

static void retire_stream(struct h1 *h)
{
	h->session.nstreams = 0;
	h->paused = false;
	h->reused = true;
}

static void on_advance(struct deferred *d)
{
	struct h1 *h = CONTAINER_OF(d, struct h1, advance);
	bool given_up = h->stream.events == NULL;

	if (h->ruined) {
		fail(h, ERR_INVALID, "a message was left unfinished");
		return;
	}
	if (given_up && h->writer.last) {
		end(h, NULL);
		return;
	}
	if (given_up && !h->receiving)
		retire_stream(h);
	if (buf_len(&h->ahead) > 0) {
		struct slice rest = buf_slice(&h->ahead);

		consume(h, &rest);
		buf_consume(&h->ahead, buf_len(&h->ahead) - rest.len);
	}
	if (!is_closed(h) && h->eof && buf_len(&h->ahead) == 0)
		handle_eof(h);
	if (is_closed(h))
		return;
	update_pause(h);
	if (h->role == HTTP_CLIENT && h->session.nstreams == 0)
		h->session.events->on_room(h->session.owner);
}

static void on_eof(void *owner)
{
	struct h1 *h = owner;

	h->eof = true;
	advance_later(h);
}

static void on_drain(void *owner)
{
	struct h1 *h = owner;

	if (h->stream.events != NULL)
		h->stream.events->on_drain(h->stream.owner);
	else
		advance_later(h);
}

static void on_error(void *owner, const struct err *e)
{
	end(owner, e);
}

static bool expects_body(struct slice method)
{
	return slice_eq(method, S("POST")) || slice_eq(method, S("PUT")) ||
	       slice_eq(method, S("PATCH"));
}

/*
 * A server that ignores a body reads it as a further request, and that one
 * could take the next, with its credential, for its own body. So the connection
 * ends with this request if the method has no use for a body, if the answer is
 * no success, or if the body holds what a request line must.
 */
static void send_request(struct h1 *h, const struct http_msg *head)
{
	h->parser.to_head = slice_eq(head->method, S("HEAD"));
	h->wants_websocket = head->websocket;
	h->sending = h->sent_body = head->has_body;
	h->writer.last = head->has_body && !expects_body(head->method);
	h1_write_head(&h->writer, head);
}

static void watch_body(struct h1 *h, struct slice data)
{
	const struct slice mark = S("HTTP/");
	uint8_t room[2 * sizeof(h->body_tail)];
	struct buf seam = buf_over(room, sizeof(room));

	buf_put(&seam, slice_of(h->body_tail, sizeof(h->body_tail)));
	buf_put(&seam, slice_head(data, sizeof(h->body_tail)));
	h->writer.last =
		slice_holds(buf_slice(&seam), mark) || slice_holds(data, mark);
	if (data.len < sizeof(h->body_tail))
		data = buf_slice(&seam);
	memcpy(h->body_tail, data.ptr + data.len - sizeof(h->body_tail),
	       sizeof(h->body_tail));
}

static void send_response(struct h1 *h, const struct http_msg *head)
{
	if (http_is_interim(head)) {
		h->awaits_continue &= head->status != 100;
		if (!h->writer.to_1_0)
			h1_write_head(&h->writer, head);
		return;
	}
	h->sending = head->has_body;
	h->writer.last |= h->awaits_continue;
	h1_write_head(&h->writer, head);
	if (head->websocket) {
		REQUIRE(h->wants_websocket);
		open_tunnel(h);
		advance_later(h);
	}
}

static void send_head(struct http_stream *s, const struct http_msg *head)
{
	struct h1 *h = h1_of(s);

	(h->role == HTTP_CLIENT ? send_request : send_response)(h, head);
}

static void ruin(struct h1 *h)
{
	h->ruined = true;
	advance_later(h);
}

static bool send_body(struct http_stream *s, struct slice data)
{
	struct h1 *h = h1_of(s);

	if (h->role == HTTP_CLIENT && !h->writer.last)
		watch_body(h, data);
	if (!h->ruined && h1_write_body(&h->writer, data) < 0)
		ruin(h);
	return conn_has_room(h->conn);
}

static void send_end(struct http_stream *s, const struct http_msg *trailers)
{
	struct h1 *h = h1_of(s);

	if (h->ruined || h1_write_end(&h->writer, trailers) < 0) {
		ruin(h);
		return;
	}
	h->sending = false;
	if (h->tunnel)
		conn_shutdown(h->conn);
}

static void stream_pause(struct http_stream *s, bool paused)
{
	h1_of(s)->paused = paused;
	update_pause(h1_of(s));
}

/* A server that has answered reads on to the end of the request. */
static void stream_close(struct http_stream *s)
{
	struct h1 *h = h1_of(s);

	s->events = NULL;
	h->paused = false;
	/*
	 * The peer has every byte that it was promised, and may have gone on.
	 */
	if (h->role == HTTP_SERVER && h->writer.framing == H1_SIZED &&
	    h->writer.left == 0)
		h->sending = false;
	h->ruined |= h->sending || (h->receiving && h->role == HTTP_CLIENT);
	advance_later(h);
}

static struct http_stream *session_open(struct http_session *s)
{
	struct h1 *h = CONTAINER_OF(s, struct h1, session);

	if (is_closed(h) || s->nstreams > 0 || h->writer.last || h->eof)
		return NULL;
	begin_stream(h);
	return &h->stream;
}

static void session_feed(struct http_session *s, struct slice data)
{
	on_data(CONTAINER_OF(s, struct h1, session), data);
}

static void session_end(struct http_session *s, const struct err *e)
{
	end(CONTAINER_OF(s, struct h1, session), e);
}

struct http_session *h1_new(struct conn *c, enum http_role role,
			    const struct http_session_events *events,
			    void *owner)
{
	static const struct http_session_ops session_ops = {
		session_open, session_feed, session_end};
	static const struct http_stream_ops stream_ops = {
		send_head, send_body, send_end, stream_pause, stream_close};
	static const struct conn_events conn_events = {
		.on_data = on_data,
		.on_eof = on_eof,
		.on_drain = on_drain,
		.on_error = on_error,
	};
	struct h1 *h = NEW(struct h1);

	h->session = (struct http_session){&session_ops, events, owner, 0};
	h->stream.ops = &stream_ops;
	h->role = role;
	h->conn = h->writer.conn = c;
	h->ahead = buf_new_wiped(2 * CONN_READ_MAX);
	h1_parser_init(&h->parser, role == HTTP_CLIENT);
	conn_own(c, &conn_events, h);
	return &h->session;
}
