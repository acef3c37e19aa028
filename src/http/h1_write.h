/* Encodes HTTP/1.1. The framing is always made here, never copied. */
#pragma once

#include "http/conn.h"
#include "http/msg.h"

enum h1_framing {
	H1_NO_BODY, /* any that is given is dropped */
	H1_SIZED,
	H1_CHUNKED,
	H1_UNTIL_CLOSE,
};

struct h1_writer {
	struct conn *conn;
	/* Set by the caller before each head. */
	bool to_1_0, to_head, last;

	enum h1_framing framing;
	uint64_t left; /* if sized */
};

/* Sets w->last if the body can only end with the connection. */
void h1_write_head(struct h1_writer *w, const struct http_msg *head);

/* These fail if the body is not of the length that its head gave. */
MUST_CHECK int h1_write_body(struct h1_writer *w, struct slice data);
MUST_CHECK int h1_write_end(struct h1_writer *w,
			    const struct http_msg *trailers);
