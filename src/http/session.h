/*
 * HTTP on one connection, as streams that look the same in every version and
 * from either end. Distrusts the peer. No call here calls back before it
 * returns, and any may be made from within an event.
 */
#pragma once

#include "http/conn.h"
#include "http/msg.h"

#define HTTP_STREAMS_MAX 256 /* at once, on one connection */
/* The most that on_body() still delivers after a stream is paused. */
#define HTTP_UNPAUSED_MAX (MIB + 2 * CONN_READ_MAX)

/* How far a request had got when its stream failed. */
enum http_fate {
	HTTP_BROKEN,
	HTTP_UNANSWERED, /* a reused connection closed, perhaps while idle */
	HTTP_REFUSED,	 /* the peer says that it did nothing with it */
};

/*
 * A head without has_body ends its direction; otherwise on_end() does. A
 * WebSocket's 101 has a body, and opens the request's direction again. A
 * handler may change a message, which dies when it returns.
 */
struct http_stream_events {
	/* A response's head, interim or final. */
	void (*on_head)(void *owner, struct http_msg *head);
	void (*on_body)(void *owner, struct slice data);
	void (*on_end)(void *owner, struct http_msg *trailers);
	void (*on_drain)(void *owner);
	/* The stream is gone, and must not be closed. */
	void (*on_error)(void *owner, const struct err *e, enum http_fate fate);
};

struct http_stream {
	const struct http_stream_ops *ops;
	const struct http_stream_events *events; /* NULL once closed */
	void *owner;
};

struct http_stream_ops {
	void (*send_head)(struct http_stream *s, const struct http_msg *head);
	/* Always takes the bytes. False asks the caller to await on_drain(). */
	bool (*send_body)(struct http_stream *s, struct slice data);
	void (*send_end)(struct http_stream *s,
			 const struct http_msg *trailers);
	void (*pause)(struct http_stream *s, bool paused);
	/*
	 * Gives up the stream. A response that was sent whole still arrives;
	 * anything else unfinished becomes an error at the peer.
	 */
	void (*close)(struct http_stream *s);
};

struct http_session_events {
	/*
	 * A server's. The handler sets the stream's events and owner, and may
	 * move the head out. If fault is set, the head is whatever could be
	 * read, no body follows, and the request must be refused.
	 */
	void (*on_request)(void *owner, struct http_stream *s,
			   struct http_msg *head, const struct err *fault);
	/* A client's: a stream has ended, or open() may work again. */
	void (*on_room)(void *owner);
	/* Follows its streams' errors. The session is gone. */
	void (*on_close)(void *owner);
};

struct http_session {
	const struct http_session_ops *ops;
	const struct http_session_events *events; /* NULL once closed */
	void *owner;
	size_t nstreams;
	/* A server may set it: a client that ends its direction has left. */
	bool eof_is_leaving;
};

struct http_session_ops {
	/* A client's new stream, for send_head() at once; NULL if no room. */
	struct http_stream *(*open)(struct http_session *s);
	/* Takes bytes that were read before the session began. Calls back. */
	void (*feed)(struct http_session *s, struct slice data);
	/* Fails every stream, and then calls on_close(). */
	void (*end)(struct http_session *s, const struct err *e);
};

enum http_role {
	HTTP_SERVER,
	HTTP_CLIENT,
};

/* Both take the connection. */
MUST_CHECK struct http_session *h1_new(struct conn *c, enum http_role role,
				       const struct http_session_events *events,
				       void *owner);
MUST_CHECK struct http_session *h2_new(struct conn *c, enum http_role role,
				       const struct http_session_events *events,
				       void *owner);
