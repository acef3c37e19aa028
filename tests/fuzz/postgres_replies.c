/* A server's messages, whose texts must be found alike however they are cut. */
#include "fuzz/fuzz.h"
#include "gateway/postgres/message.h"
#include "gateway/postgres/replies.h"

/* Marks each byte as framing, text or a text's end. False if it is broken. */
static bool mark(struct slice all, size_t cut, struct buf *marks)
{
	struct pg_replies r = {0};
	struct pg_piece p;

	for (; all.len > 0; all = slice_skip(all, cut)) {
		for (struct slice in = slice_head(all, cut); in.len > 0;) {
			const uint8_t *start = in.ptr;

			if (!pg_replies_next(&r, &in, &p))
				return false;
			REQUIRE(p.bytes.ptr == start && p.bytes.len > 0);
			for (size_t i = 1; i < p.bytes.len; i++)
				buf_u8(marks, p.is_text);
			buf_u8(marks, p.is_text + p.ends_text);
		}
	}
	buf_u8(marks, pg_replies_between(&r));
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf whole = buf_new(size + 1);
	AUTO(buf_fini) struct buf split = buf_new(size + 1);
	struct slice in = slice_of(data, size);
	bool sound = mark(in, size, &whole);
	struct pg_message m;

	REQUIRE(mark(in, 1, &split) == sound);
	if (!sound)
		return 0;
	REQUIRE(slice_eq(buf_slice(&whole), buf_slice(&split)));
	while (pg_take_message(&in, INT32_MAX, &m) > 0)
		REQUIRE(pg_sqlstate(m.body).len <= PG_SQLSTATE_LEN);
	REQUIRE(buf_slice(&whole).ptr[size] == (in.len == 0));
	return 0;
}
