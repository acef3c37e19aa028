#include "mcp/rpc.h"

#include "base/json_scan.h"
#include "base/text.h"

/* MCP takes a string or an integer, and never null. */
static bool is_id(struct slice value)
{
	uint64_t n = 0;

	if (slice_starts(value, S("-")))
		value = slice_skip(value, 1);
	return value.len <= RPC_ID_MAX &&
	       (jscan_is_string(value) || slice_to_u64(value, UINT64_MAX, &n));
}

static bool has_member(struct slice object, struct slice name)
{
	struct slice key, value;

	while (jscan_next(&object, &key, &value))
		if (jscan_equals(key, name))
			return true;
	return false;
}

int rpc_parse(struct slice line, struct rpc_message *out)
{
	struct slice message = jscan_value(line);

	*out = (struct rpc_message){0};
	if (message.len == 0)
		return RPC_PARSE_ERROR;
	if (!jscan_is_object(message))
		return RPC_INVALID_REQUEST;
	if (has_member(message, S("id"))) {
		struct slice id = jscan_get(message, "id");

		if (!is_id(id))
			return RPC_INVALID_REQUEST;
		out->id = id;
	}
	out->method = jscan_get(message, "method");
	out->params = jscan_get(message, "params");
	if (!jscan_equals(jscan_get(message, "jsonrpc"), S("2.0")) ||
	    !jscan_is_string(out->method) ||
	    (out->params.len > 0 && !jscan_is_object(out->params)))
		return RPC_INVALID_REQUEST;
	return 0;
}

static void put_opening(struct buf *out, struct slice id)
{
	buf_str(out, "{\"jsonrpc\":\"2.0\",\"id\":");
	buf_put(out, id.len > 0 ? id : S("null"));
}

void rpc_put_result(struct buf *out, struct slice id, struct slice members)
{
	put_opening(out, id);
	buf_str(out, ",\"result\":{");
	buf_put(out, members);
	buf_str(out, "}}\n");
}

void rpc_put_error(struct buf *out, struct slice id, int code,
		   const char *message, struct slice data)
{
	put_opening(out, id);
	buf_printf(out, ",\"error\":{\"code\":%d,\"message\":", code);
	text_json(out, slice_str(message));
	if (data.len > 0) {
		buf_str(out, ",\"data\":");
		buf_put(out, data);
	}
	buf_str(out, "}}\n");
}
