/* Decodes HTTP/1.0 and 1.1, and refuses all that is ambiguous. Distrusts it. */
#pragma once

#include <llhttp.h>

#include "base/buf.h"
#include "http/msg.h"

enum h1_event {
	H1_ERROR = -1,
	H1_MORE, /* the input is used up */
	H1_HEAD, /* in msg; without has_body, the message is whole */
	H1_BODY, /* in body, a part of the input */
	H1_END,	 /* trailers in msg */
};

struct h1_parser {
	bool responses;
	bool to_head; /* set by the caller: the next response answers HEAD */

	/* Results, until the next call. msg may be moved out. */
	struct http_msg msg;
	struct slice body;
	bool keep_alive, is_1_0;

	llhttp_t llhttp;
	enum {
		H1_IN_HEAD,
		H1_IN_BODY,
		H1_IN_TRAILERS
	} state;
	struct buf block; /* a head or trailers that came in pieces */
	size_t line_len;  /* of the block's unfinished line */
	struct slice name, value;
	bool complete;
	struct err *fault;
};

void h1_parser_init(struct h1_parser *p, bool responses);
void h1_parser_fini(struct h1_parser *p);

/* Takes from *in until something happens. Nothing may follow an error. */
MUST_CHECK enum h1_event h1_parse(struct h1_parser *p, struct slice *in,
				  struct err *e);

/* Whether a part of a message has been read. */
bool h1_parser_midway(const struct h1_parser *p);
/* Whether the body being read ends only when the connection does. */
bool h1_parser_needs_eof(const struct h1_parser *p);
