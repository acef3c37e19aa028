/* A peer's frames. The first byte gives our role and the size of a piece. */
#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "http/websocket.h"

#define MESSAGE_MAX KIB

/* Writes what was read as frames again, and tells whether it was all valid. */
static bool rewrite(enum http_role role, struct slice in, size_t step,
		    struct buf *out)
{
	AUTO(ws_reader_fini) struct ws_reader r;
	struct ws_message m;
	struct err e;
	int got = 0;

	ws_reader_init(&r, role, MESSAGE_MAX);
	for (; in.len > 0 && got >= 0; in = slice_skip(in, step)) {
		struct slice piece = slice_head(in, step);

		while ((got = ws_read(&r, &piece, &m, &e)) > 0) {
			REQUIRE(m.data.len <= MESSAGE_MAX &&
				m.opcode != WS_CONTINUATION);
			ws_put(out, HTTP_SERVER, m.opcode, m.data);
		}
		REQUIRE(got < 0 || piece.len == 0);
	}
	return got >= 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf whole = buf_new(2 * size);
	AUTO(buf_fini) struct buf pieces = buf_new(2 * size);
	AUTO(buf_fini) struct buf again = buf_new(2 * size);
	struct reader in = rd_new(slice_of(data, size));
	uint8_t first = rd_u8(&in);
	enum http_role role = first & 1 ? HTTP_CLIENT : HTTP_SERVER;
	bool valid = rewrite(role, in.rest, SIZE_MAX, &whole);

	REQUIRE(rewrite(role, in.rest, 1U + first / 2, &pieces) == valid);
	REQUIRE(slice_eq(buf_slice(&whole), buf_slice(&pieces)));
	REQUIRE(rewrite(HTTP_CLIENT, buf_slice(&whole), SIZE_MAX, &again));
	REQUIRE(slice_eq(buf_slice(&whole), buf_slice(&again)));
	return 0;
}
