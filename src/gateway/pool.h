/*
 * HTTP connections to upstreams, kept for this sandbox's later requests. One is
 * shared only by requests that agree in every member of struct origin_key.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/refusal.h"
#include "http/session.h"

#define POOL_LINKS_MAX 1024
#define POOL_IDLE_MS 30000
#define POOL_HANDSHAKE_MS 30000

struct pool;

enum carrier {
	CARRIER_HTTP1,	   /* plain */
	CARRIER_HTTP2,	   /* plain, by prior knowledge */
	CARRIER_TLS,	   /* whichever version the server picks */
	CARRIER_TLS_HTTP1, /* for a WebSocket */
};

/* Borrowed. */
struct origin_key {
	const struct endpoint *to;
	const struct host *name; /* that its certificate must bear */
	enum carrier carrier;
	/* The client certificate to show, or NULL; and its secret's value. */
	const struct binding *certificate;
	struct slice bundle;
};

/* A request's place in a queue. Embedded in it, and zeroed but for on_turn. */
struct pool_wait {
	TAILQ_ENTRY(pool_wait) link;
	struct origin *origin; /* set while it waits */
	bool had_turn;
	/* Ends the wait: with a refusal, or NULL to try pool_open() again. */
	void (*on_turn)(struct pool_wait *w, const struct refusal *why);
};

MUST_CHECK struct pool *pool_new(struct gateway *g);
/* Nothing may be using it. */
void pool_free(struct pool *p);

/* A stream, for send_head() at once; or NULL, and w waits. */
MUST_CHECK struct http_stream *pool_open(struct pool *p, struct origin_key key,
					 struct pool_wait *w);
void pool_cancel(struct pool_wait *w);

/* Closes the connections whose real address the policy denies. */
void pool_review(struct pool *p);
/*
 * Closes the connections, and forgets the TLS sessions, whose client
 * certificate has been revoked. The requests must have been reviewed first.
 */
void pool_revoke(struct pool *p);
