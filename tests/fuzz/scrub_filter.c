/*
 * A coding, a framing, a step, and a response body. The secret must not come
 * out, and cutting the body into steps must change nothing.
 */
#include "base/buf.h"
#include "base/reader.h"
#include "fuzz/fuzz.h"
#include "scrub/filter.h"

#define SECRET "canary-7"
#define OUTPUT_MAX MIB

struct trial {
	const struct scrubber *scrubber;
	enum filter_coding coding;
	enum filter_framing framing;
	struct slice body;
};

/* Whether the body was sound, and small enough to see all of. */
static bool run(const struct trial *t, size_t step, struct buf *out)
{
	struct filter *f = filter_new(t->scrubber, t->coding, t->framing);
	struct slice rest = t->body, piece;
	struct err e;
	int status = 0;

	/* One pull to a step, so that a backlog builds up. */
	for (; rest.len > 0 && status >= 0; rest = slice_skip(rest, step)) {
		filter_feed(f, slice_head(rest, step));
		status = filter_next(f, &piece, &e);
		if (status > 0)
			buf_put(out, piece);
		filter_keep(f);
	}
	filter_end(f);
	while (!out->bad && (status = filter_next(f, &piece, &e)) > 0)
		buf_put(out, piece);
	filter_free(f);
	return status == 0 && !out->bad;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct scrubber *scrubber;
	AUTO(buf_fini) struct buf whole = buf_new(OUTPUT_MAX);
	AUTO(buf_fini) struct buf stepped = buf_new(OUTPUT_MAX);
	struct reader in = rd_new(slice_of(data, size));

	if (scrubber == NULL) {
		scrubber = scrubber_new();
		scrubber_add(scrubber, S(SECRET));
	}
	struct trial t = {scrubber};
	t.coding = rd_u8(&in) % (FILTER_ZSTD + 1);
	t.framing = rd_u8(&in) % (FILTER_WEBSOCKET + 1);
	size_t step = 1 + (size_t)rd_u8(&in);
	t.body = rd_rest(&in);

	bool sound = run(&t, t.body.len, &whole);
	bool sound_in_steps = run(&t, step, &stepped);

	if (t.framing == FILTER_BYTES && buf_len(&stepped) > 0)
		REQUIRE(!memmem(stepped.mem, buf_len(&stepped), SECRET,
				strlen(SECRET)));
	if (t.framing == FILTER_WEBSOCKET)
		return 0; /* it is refragmented as it comes */
	if (t.coding == FILTER_IDENTITY)
		REQUIRE(sound == sound_in_steps &&
			(!sound || buf_len(&whole) == t.body.len));
	if (sound && sound_in_steps)
		REQUIRE(slice_eq(buf_slice(&whole), buf_slice(&stepped)));
	return 0;
}
