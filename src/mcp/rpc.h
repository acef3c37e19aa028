/* JSON-RPC 2.0 messages, one to a line. Distrusts them. Pure. */
#pragma once

#include "base/buf.h"

#define RPC_LINE_MAX (8 * MIB)
#define RPC_ID_MAX 256

enum rpc_code {
	RPC_PARSE_ERROR = -32700,
	RPC_INVALID_REQUEST = -32600,
	RPC_NO_METHOD = -32601,
	RPC_INVALID_PARAMS = -32602,
	RPC_INTERNAL_ERROR = -32603,
	RPC_UNSUPPORTED_VERSION = -32022, /* MCP's own */
};

/* Values as base/json_scan.h has them, borrowed from the line. */
struct rpc_message {
	struct slice id; /* none for a notification */
	struct slice method, params;
};

/* Returns 0, or the code to refuse with; out->id is then good or none. */
MUST_CHECK int rpc_parse(struct slice line, struct rpc_message *out);

/* These append a line. `members` and `data` are JSON already. */
void rpc_put_result(struct buf *out, struct slice id, struct slice members);
void rpc_put_error(struct buf *out, struct slice id, int code,
		   const char *message, struct slice data);
