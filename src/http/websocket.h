/*
 * WebSocket (RFC 6455) over an HTTP stream, from either end, without
 * extensions. Distrusts the peer.
 */
#pragma once

#include "base/buf.h"
#include "http/session.h"

#define WS_CONTROL_MAX 125

enum ws_opcode {
	WS_CONTINUATION = 0,
	WS_TEXT = 1,
	WS_BINARY = 2,
	WS_CLOSE = 8,
	WS_PING = 9,
	WS_PONG = 10,
};

enum ws_status {
	WS_NORMAL = 1000,
	WS_PROTOCOL_ERROR = 1002,
	WS_POLICY_VIOLATION = 1008,
	WS_TOO_BIG = 1009,
	WS_INTERNAL_ERROR = 1011,
};

/* Makes a GET ask for the upgrade. */
void ws_ask(struct http_msg *request);
/* Whether the response grants what that request asked for. */
MUST_CHECK bool ws_granted(const struct http_msg *request,
			   const struct http_msg *response);
/* Fills an empty response with the 101, unless the request is no valid one. */
MUST_CHECK int ws_grant(const struct http_msg *request,
			struct http_msg *response, struct err *e);

/* A whole message, or a control frame. Text is not checked to be UTF-8. */
struct ws_message {
	enum ws_opcode opcode;
	struct slice data;
};

struct ws_reader {
	enum http_role role; /* ours */
	uint8_t head[14];
	size_t head_len;
	bool in_frame;
	uint8_t mask[4];
	uint64_t len, got;     /* of the frame's payload */
	enum ws_opcode opcode; /* of the unfinished message, if there is one */
	struct buf message, control;
};

void ws_reader_init(struct ws_reader *r, enum http_role role,
		    size_t message_max);
void ws_reader_fini(struct ws_reader *r);

/*
 * Takes from *in until a message is whole: 1, and *out is valid until the next
 * call; or 0 once the input is used up. Nothing may follow -1, which is
 * ERR_LIMIT for a message that is too long. The caller answers pings.
 */
MUST_CHECK int ws_read(struct ws_reader *r, struct slice *in,
		       struct ws_message *out, struct err *e);

/* Appends one final frame, masked if our role is the client's. */
void ws_put(struct buf *out, enum http_role role, enum ws_opcode opcode,
	    struct slice data);

/* Sends one frame. False asks the caller to await on_drain(). */
bool ws_send(struct http_stream *s, enum http_role role, enum ws_opcode opcode,
	     struct slice data);
