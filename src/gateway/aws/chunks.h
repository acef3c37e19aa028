/*
 * Signs an aws-chunked body again as it streams. A chunk's signature comes
 * before its data, so one chunk is held. Nothing but the signatures changes,
 * and so neither does the length. Distrusts the body.
 */
#pragma once

#include "crypto/sigv4.h"

#define AWS_CHUNK_MAX MIB

struct aws_chunks;

/* The signer, which has just signed the head, must outlive the result. */
MUST_CHECK struct aws_chunks *aws_chunks_new(struct sigv4 *signer,
					     bool has_trailers);
void aws_chunks_free(struct aws_chunks *c);

/*
 * Takes bytes from *in. Returns 1 and sets *out, valid until the next call; 0
 * once *in is used up; or -1, after which c may only be freed.
 */
MUST_CHECK int aws_chunks_next(struct aws_chunks *c, struct slice *in,
			       struct slice *out, struct err *e);
/* Fails unless the body may end here. */
MUST_CHECK int aws_chunks_end(const struct aws_chunks *c, struct err *e);
