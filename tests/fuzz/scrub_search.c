/*
 * A step, two secrets with a length byte each, and a text. However the text is
 * cut, the scrubber must agree with the model.
 */
#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "scrub/stream.h"
#include "unit/scrub/model.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf expected = buf_new(size);
	AUTO(buf_fini) struct buf out = buf_new(size);
	AUTO(arena_fini) struct arena arena = {0};
	struct reader in = rd_new(slice_of(data, size));
	struct scrubber *s = scrubber_new();
	size_t step = 1 + (size_t)rd_u8(&in);
	struct slice secrets[2];
	struct stream st;

	for (size_t i = 0; i < ARRAY_LEN(secrets); i++) {
		secrets[i] = rd_str8(&in);
		scrubber_add(s, secrets[i]);
	}
	struct slice text = rd_rest(&in), whole = text;
	model_scrub(&expected, text, secrets, ARRAY_LEN(secrets));
	unsigned hits = scrub_text(s, &whole, &arena);
	REQUIRE(slice_eq(whole, buf_slice(&expected)));

	stream_init(&st, s);
	for (; text.len > 0; text = slice_skip(text, step)) {
		struct slice piece = slice_head(text, step);
		bool line_end = slice_ends(piece, S("\n"));

		while (piece.len > 0)
			buf_put(&out,
				stream_step(&st, &piece, text.len <= step));
		REQUIRE(stream_held(&st) == 0 || !line_end);
	}
	REQUIRE(slice_eq(buf_slice(&out), buf_slice(&expected)));
	REQUIRE(st.search.hits == hits);
	stream_fini(&st);
	scrubber_free(s);
	return 0;
}
