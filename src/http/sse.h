/* Writes server-sent events (WHATWG HTML, 9.2). Distrusts their data. */
#pragma once

#include "base/buf.h"
#include "http/msg.h"

/* What to send, and how often, so that a quiet stream is not taken for dead. */
#define SSE_KEEP_ALIVE ": keep-alive\n\n"
#define SSE_KEEP_ALIVE_MS 15000

struct sse_event {
	const char *name; /* ours, never a peer's */
	bool has_id;
	uint64_t id;
	struct slice data; /* a line end in it begins another data line */
};

/*
 * Gives a response, whose status is the caller's, a stream's fields and body.
 */
void sse_head(struct http_msg *response);

void sse_put(struct buf *out, const struct sse_event *event);
