/*
 * An aws-chunked body, after a byte that says how it is split and whether it
 * has trailers. It keeps its length, and comes out the same however it arrives.
 */
#include "fuzz/fuzz.h"
#include "gateway/aws/chunks.h"

static int recode(struct slice body, bool has_trailers, size_t step,
		  struct buf *out)
{
	static const struct aws_key key = {S_INIT("id"), S_INIT("secret")};
	AUTO(sigv4_freep) struct sigv4 *s = sigv4_new(&key, S("r"), S("s3"), 0);
	struct aws_chunks *c = aws_chunks_new(s, has_trailers);
	struct err e;
	int result = 0;

	for (; result == 0 && body.len > 0; body = slice_skip(body, step)) {
		struct slice in = slice_head(body, step), piece;

		while ((result = aws_chunks_next(c, &in, &piece, &e)) > 0)
			buf_put(out, piece);
	}
	if (result == 0)
		result = aws_chunks_end(c, &e);
	aws_chunks_free(c);
	return result;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;

	struct slice body = slice_skip(slice_of(data, size), 1);
	AUTO(buf_fini) struct buf whole = buf_new(body.len);
	AUTO(buf_fini) struct buf split = buf_new(body.len);
	bool has_trailers = data[0] & 1;
	int result = recode(body, has_trailers, size, &whole);

	REQUIRE(recode(body, has_trailers, data[0] / 2U + 1, &split) == result);
	REQUIRE(!whole.bad && slice_eq(buf_slice(&whole), buf_slice(&split)));
	REQUIRE(result < 0 || buf_len(&whole) == body.len);
	return 0;
}
