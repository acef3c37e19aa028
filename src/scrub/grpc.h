/*
 * Turns a gRPC body into one with no compressed message. A message's length
 * comes before it, so each of those is held whole. Distrusts every byte.
 */
#pragma once

#include "scrub/filter.h"

enum {
	GRPC_HEAD_LEN = 5,
	GRPC_COMPRESSED = 0x01,
	GRPC_WEB_TRAILERS = 0x80,
};

struct grpc_decoder;

/* For any coding but identity. NULL is harmless to free. */
MUST_CHECK struct grpc_decoder *grpc_decoder_new(enum filter_coding coding);
void grpc_decoder_free(struct grpc_decoder *g);

/*
 * Takes bytes from *in and sets *out, valid until the next call. *out is empty
 * only when *in is.
 */
MUST_CHECK int grpc_decoder_step(struct grpc_decoder *g, struct slice *in,
				 struct slice *out, struct err *e);

/* Fails if the body may not end here. */
MUST_CHECK int grpc_decoder_finish(const struct grpc_decoder *g, struct err *e);
