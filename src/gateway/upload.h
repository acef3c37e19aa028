/*
 * A request's body on its way from the guest's stream to the upstream's. What
 * comes before there is an upstream is held, and a short body is kept so that
 * the request can be sent again.
 */
#pragma once

#include "base/buf.h"
#include "gateway/aws/chunks.h"
#include "http/session.h"

#define UPLOAD_KEPT_MAX (64 * KIB)

struct upload {
	struct http_stream *from, *to; /* `to` may be NULL */
	struct buf kept;
	struct slice unsent; /* the end of `kept`, while `to` has no room */
	struct aws_chunks *chunks; /* owned, or NULL */
	struct err *flaw;	   /* that they found; nothing more is sent */
	struct http_msg trailers;
	uint64_t bytes;
	bool has_body, blocked, ended;
	bool holds;    /* the whole body, before there is an upstream */
	bool is_whole; /* nothing has been sent that is not kept */
};

void upload_init(struct upload *u, struct http_stream *from, bool has_body);
void upload_fini(struct upload *u);

/* Keeps up to so many bytes without pausing, until the end. Attach after it. */
void upload_hold(struct upload *u, size_t max);
/* Takes what the body is to pass through, after the next attaching. */
void upload_recode(struct upload *u, struct aws_chunks *chunks);

/* Sends what is kept after a head, and the rest as it comes. Must be whole. */
void upload_attach(struct upload *u, struct http_stream *to);
void upload_detach(struct upload *u);
/* The request will not be sent again. */
void upload_commit(struct upload *u);
/* A WebSocket has been granted, and the guest's frames follow. */
void upload_reopen(struct upload *u);

/* False if more came than can be kept. */
MUST_CHECK bool upload_write(struct upload *u, struct slice data);
/* Moves the trailers out of the message. */
void upload_end(struct upload *u, struct http_msg *trailers);
void upload_resume(struct upload *u);
