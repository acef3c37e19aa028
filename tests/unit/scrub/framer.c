#include "unit/scrub/support.h"

#include "base/reader.h"
#include "unit/scrub/model.h"

enum {
	CONTINUATION = 0,
	TEXT = 1,
	BINARY = 2,
	CLOSE = 8,
	PING = 9,
	FIN = 0x80,
};

static void put_grpc(struct buf *out, struct slice message)
{
	buf_u8(out, 0);
	buf_str32(out, message);
}

static void put_frame(struct buf *out, uint8_t first, struct slice payload)
{
	buf_u8(out, first);
	if (payload.len < 126) {
		buf_str8(out, payload);
	} else if (payload.len <= UINT16_MAX) {
		buf_u8(out, 126);
		buf_str16(out, payload);
	} else {
		buf_u8(out, 127);
		buf_be32(out, 0);
		buf_str32(out, payload);
	}
}

/* Does as a strict client does, and writes each message as a single frame. */
static void reassemble(struct buf *out, struct slice frames)
{
	struct reader in = rd_new(frames);
	BYTES(message);
	uint8_t opcode = 0;

	while (rd_more(&in)) {
		uint8_t first = rd_u8(&in), code = rd_u8(&in);
		uint64_t len = code == 127   ? rd_be64(&in)
			       : code == 126 ? rd_be16(&in)
					     : code;
		struct slice payload = rd_take(&in, len);

		assert_int_equal(code, len < 126	   ? len
				       : len <= UINT16_MAX ? 126
							   : 127);
		if (first & CLOSE) {
			put_frame(out, first, payload);
			continue;
		}
		assert_true((opcode == 0) != ((first & ~FIN) == CONTINUATION));
		opcode |= first;
		buf_put(&message, payload);
		if (first & FIN) {
			put_frame(out, TAKE_LEAVING(opcode, 0),
				  buf_slice(&message));
			buf_clear(&message);
		}
	}
	assert_true(rd_done(&in));
	assert_int_equal(opcode, 0);
}

TEST(grpc_at_every_split)
{
	SCRUBBER(s, S(TOKEN));
	BYTES(in);
	BYTES(expected);

	put_grpc(&in, S("\n\x1d" TOKEN));
	put_grpc(&in, S(""));
	put_grpc(&in, S("ghp_"));
	put_grpc(&expected, S("\n\x1d" STARS));
	put_grpc(&expected, S(""));
	put_grpc(&expected, S("ghp_"));
	assert_every_split(s, FILTER_IDENTITY, FILTER_GRPC, buf_slice(&in),
			   buf_slice(&expected));
}

TEST(whole_websocket_frames_keep_their_shape)
{
	SCRUBBER(s, S(TOKEN));
	BYTES(in);
	BYTES(expected);

	for (size_t i = 0; i < 2; i++) {
		struct buf *b = i == 0 ? &in : &expected;

		put_frame(b, FIN | TEXT, i == 0 ? S(TOKEN) : S(STARS));
		put_frame(b, FIN | BINARY, S(""));
		put_frame(b, FIN | PING, i == 0 ? S(TOKEN) : S(STARS));
		put_frame(b, FIN | TEXT, S("ghp_"));
		put_frame(b, FIN | CLOSE,
			  i == 0 ? S("\x03\xe8" TOKEN) : S("\x03\xe8" STARS));
	}
	assert_every_split(s, FILTER_IDENTITY, FILTER_WEBSOCKET, buf_slice(&in),
			   buf_slice(&expected));
}

TEST(nothing_is_held_past_the_end_of_a_message)
{
	static const struct {
		enum filter_framing framing;
		struct slice in;
	} cases[] = {
		{FILTER_GRPC, S_INIT("\0\0\0\0\4ghp_")},
		{FILTER_GRPC,
		 S_INIT("\x80\0\0\0\4ghp_")}, /* gRPC-Web trailers */
		{FILTER_WEBSOCKET, S_INIT("\x81\4ghp_")},
		{FILTER_WEBSOCKET, S_INIT("\x89\4ghp_")},
	};
	SCRUBBER(s, S(TOKEN));

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		FILTER(f, s, FILTER_IDENTITY, cases[i].framing);
		BYTES(out);
		struct err e;

		assert_int_equal(pour(f, cases[i].in, &out, &e), 0);
		assert_same(&out, cases[i].in);
	}
}

TEST(a_secret_across_fragments_and_a_ping)
{
	SCRUBBER(s, S(TOKEN));
	BYTES(expected);

	put_frame(&expected, FIN | PING, S("ping"));
	put_frame(&expected, FIN | TEXT, S(STARS " ghp"));
	for (size_t cut = 0; cut <= strlen(TOKEN); cut++) {
		BYTES(in);

		put_frame(&in, TEXT, slice_head(S(TOKEN), cut));
		put_frame(&in, FIN | PING, S("ping"));
		put_frame(&in, CONTINUATION, slice_skip(S(TOKEN " ghp"), cut));
		put_frame(&in, FIN | CONTINUATION, S(""));
		for (size_t at = 0; at < buf_len(&in); at++) {
			FILTER(f, s, FILTER_IDENTITY, FILTER_WEBSOCKET);
			BYTES(out);
			BYTES(messages);
			struct err e;

			assert_int_equal(pour_split(f, buf_slice(&in), at,
						    buf_len(&in), &out, &e),
					 0);
			reassemble(&messages, buf_slice(&out));
			assert_same(&messages, buf_slice(&expected));
			assert_int_equal(filter_hits(f), 1);
		}
	}
}

TEST(what_cannot_be_read_is_refused)
{
	static const struct {
		enum filter_framing framing;
		struct slice in;
		const char *cause;
	} cases[] = {
		{FILTER_GRPC, S_INIT("\1\0\0\0\1x"), "compressed"},
		{FILTER_GRPC, S_INIT("<html>"), "not gRPC"},
		{FILTER_GRPC, S_INIT("\0\0\0"), "cut short"},
		{FILTER_GRPC, S_INIT("\0\0\0\0\x40ghp_Canary"), "cut short"},
		{FILTER_WEBSOCKET, S_INIT("\xc1\1x"), "extension"},
		{FILTER_WEBSOCKET, S_INIT("\x81\x81mask!"), "masked"},
		{FILTER_WEBSOCKET, S_INIT("\x83\0"), "opcode"},
		{FILTER_WEBSOCKET, S_INIT("\x8b\0"), "opcode"},
		{FILTER_WEBSOCKET, S_INIT("\x09\0"), "control frame"},
		{FILTER_WEBSOCKET, S_INIT("\x89\x7e\0\x7e"), "control frame"},
		{FILTER_WEBSOCKET, S_INIT("\x80\0"), "sequence"},
		{FILTER_WEBSOCKET, S_INIT("\1\4ghp_\x81\0"), "sequence"},
		{FILTER_WEBSOCKET, S_INIT("\x82\x7f\x80\0\0\0\0\0\0\0"),
		 "too long"},
		{FILTER_WEBSOCKET, S_INIT("\x81\x40ghp_Canary"), "cut short"},
	};
	SCRUBBER(s, S(TOKEN));

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		FILTER(f, s, FILTER_IDENTITY, cases[i].framing);
		BYTES(out);
		struct err e;

		assert_int_equal(pour_split(f, cases[i].in, 1, 1, &out, &e),
				 -1);
		assert_contains(e.text, cases[i].cause);
		assert_false(slice_has(buf_slice(&out), 'g'));
	}
}

static void put_fragments(struct buf *out, uint8_t opcode, struct slice rest,
			  uint64_t *seed)
{
	for (; below(seed, 4) > 0; opcode = CONTINUATION) {
		size_t len = below(seed, rest.len + 1);

		put_frame(out, opcode, slice_head(rest, len));
		rest = slice_skip(rest, len);
	}
	put_frame(out, FIN | opcode, rest);
}

static void check_against_model(const struct scrubber *s, uint64_t seed)
{
	bool grpc = seed % 3 == 0;
	size_t most = seed % 50 < 2 ? 8000 : 10; /* pieces in a message */
	FILTER(f, s, FILTER_IDENTITY, grpc ? FILTER_GRPC : FILTER_WEBSOCKET);
	BYTES(in);
	BYTES(expected);
	BYTES(out);
	BYTES(messages);
	struct err e;

	for (size_t count = below(&seed, 5); count > 0; count--) {
		uint8_t opcode = count % 2 ? TEXT : BINARY;
		BYTES(text);
		BYTES(masked);

		for (size_t n = below(&seed, most); n > 0; n--) {
			put_random(&text, &seed, S(""), below(&seed, 10));
			buf_put(&text, slice_head(S(TOKEN), below(&seed, 50)));
		}
		model_scrub(&masked, buf_slice(&text), &S(TOKEN), 1);
		if (grpc) {
			put_grpc(&in, buf_slice(&text));
			put_grpc(&expected, buf_slice(&masked));
		} else {
			put_fragments(&in, opcode, buf_slice(&text), &seed);
			put_frame(&expected, FIN | opcode, buf_slice(&masked));
		}
	}
	assert_int_equal(pour_randomly(f, buf_slice(&in), &seed, &out, &e), 0);
	if (!grpc)
		reassemble(&messages, buf_slice(&out));
	assert_same(grpc ? &out : &messages, buf_slice(&expected));
}

TEST(agrees_with_the_model)
{
	SCRUBBER(s, S(TOKEN));

	for (uint64_t seed = 0; seed < 300; seed++)
		check_against_model(s, seed);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(grpc_at_every_split),
		cmocka_unit_test(whole_websocket_frames_keep_their_shape),
		cmocka_unit_test(nothing_is_held_past_the_end_of_a_message),
		cmocka_unit_test(a_secret_across_fragments_and_a_ping),
		cmocka_unit_test(what_cannot_be_read_is_refused),
		cmocka_unit_test(agrees_with_the_model),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
