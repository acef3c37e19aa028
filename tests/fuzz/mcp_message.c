/* A client's line: whatever it holds, an answer to it is one line of JSON. */
#include "base/json_scan.h"
#include "fuzz/fuzz.h"
#include "mcp/rpc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf out = buf_new(KIB);
	struct rpc_message m;
	int code = rpc_parse(slice_of(data, size), &m);

	if (code != 0)
		rpc_put_error(&out, m.id, code, "no", S(""));
	else
		rpc_put_result(&out, m.id, S(""));

	struct slice line = buf_slice(&out), answer = jscan_value(line);

	REQUIRE(!out.bad && slice_find(line, '\n') == line.len - 1);
	REQUIRE(jscan_is_object(answer));
	REQUIRE(slice_eq(jscan_get(answer, "id"), m.id));
	REQUIRE(code != 0 || jscan_is_string(m.method));
	return 0;
}
