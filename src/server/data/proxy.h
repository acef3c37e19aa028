/*
 * Carries one request to a port in a sandbox, and its answer back. For the
 * loop. Distrusts the guest.
 */
#pragma once

#include "server/call.h"
#include "server/sandboxes.h"

struct proxy;

struct proxy_ops {
	/* Gives the request its target, authority and fields. */
	void (*compose_request)(struct proxy *p, struct http_msg *request);
	/* Gives the call's reply its fields. */
	void (*compose_answer)(struct proxy *p, const struct http_msg *head);
	/* Once: the call is about to end. */
	void (*on_release)(struct proxy *p);
	/*
	 * Optional: nothing listens on the port. Must lead to proxy_connect()
	 * or proxy_fail().
	 */
	void (*on_closed)(struct proxy *p);
};

/* Embedded in its owner, which lasts as long as the call. */
struct proxy {
	struct call *call;
	const struct proxy_ops *ops;
	uint16_t port;
	/* For the answer to begin, from the last of the request that was sent.
	 */
	int head_wait_ms;

	struct sandbox_waiter waiter;
	struct port_link *link;
	struct http_session *session;
	struct http_stream *stream;
	struct timer patience;
	bool sending, begun;
};

/* In then(), with the first four members set. Holds the call. */
void proxy_carry(struct proxy *p);
/* Tries the port again. */
void proxy_connect(struct proxy *p);
/* With the error that is the call's answer, unless it is too late for one. */
void proxy_fail(struct proxy *p);

/* A port session's route: its work() and then(). */
MUST_CHECK int proxy_prepare(struct call *c);
void proxy_start(struct call *c);
