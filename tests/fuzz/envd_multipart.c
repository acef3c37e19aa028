/*
 * An uploaded form. The first byte is the size of a piece, and the first line
 * its Content-Type. How it is cut must not change what it holds.
 */
#include "fuzz/fuzz.h"
#include "server/envd/multipart.h"

static bool transcribe(struct slice type, struct slice body, size_t size,
		       struct buf *out)
{
	AUTO(multipart_fini) struct multipart m = {0};
	struct slice data;
	struct err e;
	int step = multipart_init(&m, type, &e);

	for (; step == 0 && body.len > 0; body = slice_skip(body, size)) {
		struct slice piece = slice_head(body, size);

		while ((step = multipart_read(&m, &piece, &data, &e)) > 0) {
			if (step == MULTIPART_PART)
				buf_printf(out, "[%s|%s]", m.name, m.filename);
			else
				buf_put(out, data);
		}
		REQUIRE(step < 0 || piece.len == 0);
	}
	return step == 0 && multipart_finish(&m, &e) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf whole = buf_new(size);
	AUTO(buf_fini) struct buf cut = buf_new(size);
	struct slice body = slice_skip(slice_of(data, size), 1);
	struct slice type = slice_cut(&body, '\n');

	if (size == 0)
		return 0;
	REQUIRE(transcribe(type, body, size, &whole) ==
		transcribe(type, body, 1U + data[0], &cut));
	REQUIRE(!whole.bad && slice_eq(buf_slice(&whole), buf_slice(&cut)));
	return 0;
}
