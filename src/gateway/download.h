/*
 * A response's body on its way from the upstream's stream to the guest's,
 * through a filter if it has one, and no faster than the guest reads.
 */
#pragma once

#include "http/session.h"
#include "scrub/filter.h"

/* Zeroed, then given its streams and filter. */
struct download {
	struct http_stream *from, *to; /* `from` may go once it has ended */
	struct filter *filter;	       /* owned, or NULL */
	struct http_msg head;	       /* if it waits for the body */
	struct http_msg trailers;
	uint64_t bytes;
	bool blocked;
	bool received, sent; /* the end */
};

void download_fini(struct download *d);

/* Moves the head out of the message, to send it with the first of the body. */
void download_hold_head(struct download *d, struct http_msg *head);

/* Each fails if the filter does. */
MUST_CHECK int download_write(struct download *d, struct slice data,
			      struct err *e);
/* Moves the trailers out of the message. */
MUST_CHECK int download_end(struct download *d, struct http_msg *trailers,
			    struct err *e);
MUST_CHECK int download_resume(struct download *d, struct err *e);
