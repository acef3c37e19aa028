/*
 * Connect RPC in JSON, as E2B's SDKs speak it to envd. A unary method is a
 * plain request. A stream's messages are in envelopes: u8 flags, be32 length,
 * JSON. Everything that a caller sends is distrusted.
 */
#pragma once

#include "server/data/service.h"

#define RPC_ENVELOPE_LEN 5
#define RPC_STREAM_TYPE "application/connect+json"

/* A failure of these is the call's answer. */

/* Whom the call is to act as: NULL for the sandbox's own user. */
MUST_CHECK int rpc_read_user(struct call *c, const char **out);
/* Makes the first message in *in c->json: 1, or 0 if it is not whole yet. */
MUST_CHECK int rpc_take_message(struct call *c, struct slice *in);

/* Makes a service's failure the answer, as E2B has it. */
void rpc_refuse_service(struct call *c, const struct service_failure *f);
void rpc_refuse_user(struct call *c, const char *cause);

/* Embedded in its owner, which holds the call. */
struct rpc_stream {
	struct call *call;
	/* Lets go of all that feeds the stream, which is about to end. */
	void (*release)(struct rpc_stream *s);
	const char *keepalive; /* the message that says nothing; or NULL */

	uint64_t timeout_ms, keepalive_ms; /* the first may be 0 */
	struct timer deadline, quiet;
	bool begun;
};

/* In work(), with the first three members set. */
MUST_CHECK int rpc_stream_read_head(struct rpc_stream *s);
/* The same, and from c->body the request's one message. */
MUST_CHECK int rpc_stream_read(struct rpc_stream *s);
/* On the loop. At the caller's deadline, the stream ends by itself. */
void rpc_stream_start(struct rpc_stream *s);

/* Always takes the message. False asks the owner to wait for on_drain(). */
bool rpc_stream_send(struct rpc_stream *s, struct slice message);
/* The same, taking the value. */
bool rpc_stream_send_json(struct rpc_stream *s, json_t *message);

/* If a keeper's failure is that the sandbox has gone, answers how. */
void rpc_stream_explain_loss(struct rpc_stream *s, const struct err *e);
/* Ends the call: with the error that is its answer, if one is. */
void rpc_stream_end(struct rpc_stream *s);
/* For a call that is over already. */
void rpc_stream_stop(struct rpc_stream *s);
