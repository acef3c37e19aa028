/* HTTP/1.1 messages, which must decode the same however they are cut. */
#include "fuzz/fuzz.h"
#include "http/h1_parse.h"

static void describe(const struct http_msg *m, struct buf *out)
{
	buf_str32(out, m->method);
	buf_str32(out, m->authority);
	buf_str32(out, m->target);
	buf_be16(out, m->status);
	buf_u8(out, m->has_body);
	buf_be64(out, m->has_length ? m->length : UINT64_MAX);
	for (size_t i = 0; i < m->nfields; i++) {
		REQUIRE(http_is_token(m->fields[i].name));
		REQUIRE(http_is_value(m->fields[i].value));
		buf_str32(out, m->fields[i].name);
		buf_str32(out, m->fields[i].value);
	}
}

/* False after an error. */
static bool decode(struct slice rest, bool responses, size_t step,
		   struct buf *out)
{
	AUTO(h1_parser_fini) struct h1_parser p;
	struct slice piece = S("");
	struct err e;

	h1_parser_init(&p, responses);
	for (;;) {
		enum h1_event event = h1_parse(&p, &piece, &e);

		if (event == H1_ERROR || (event == H1_MORE && rest.len == 0))
			return event != H1_ERROR;
		if (event == H1_MORE) {
			piece = slice_head(rest, step);
			rest = slice_skip(rest, step);
		} else if (event == H1_BODY) {
			buf_put(out, p.body);
		} else {
			describe(&p.msg, out);
		}
	}
}

static void check(struct slice bytes, bool responses, size_t step)
{
	AUTO(buf_fini) struct buf whole = buf_new(64 * MIB);
	AUTO(buf_fini) struct buf cut = buf_new(64 * MIB);
	bool sound = decode(bytes, responses, bytes.len, &whole);

	REQUIRE(decode(bytes, responses, step, &cut) == sound);
	/* A chunk's bytes may be delivered before the fault at its end is seen.
	 */
	REQUIRE(sound ? slice_eq(buf_slice(&cut), buf_slice(&whole))
		      : slice_starts(buf_slice(&cut), buf_slice(&whole)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice bytes = slice_of(data, size);

	check(bytes, slice_starts(bytes, S("HTTP/")), 1 + size % 7);
	return 0;
}
