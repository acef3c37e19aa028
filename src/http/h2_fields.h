/*
 * Between HTTP/2's field blocks and the one message form. Distrusts the former.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "http/msg.h"

/* A block as it arrives. A zeroed one is empty. */
struct h2_block {
	struct http_msg msg;
	size_t size;
	bool oversize;
};

/* Copies a field. Fails if it is malformed; one too many is only noted. */
MUST_CHECK int h2_block_add(struct h2_block *b, struct slice name,
			    struct slice value, struct err *e);
/* Completes b->msg, but for has_body. */
MUST_CHECK int h2_block_end(struct h2_block *b, struct err *e);
void h2_block_fini(struct h2_block *b);

/*
 * The fields of a head, or of trailers. They borrow from m and from the arena.
 */
struct h2_fields {
	nghttp2_nv *list;
	size_t n;
	struct arena arena;
};

void h2_fields_init(struct h2_fields *f, const struct http_msg *m);
void h2_fields_fini(struct h2_fields *f);
