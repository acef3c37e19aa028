#include "unit/scrub/support.h"

#define ZLIB_CONST
#include <brotli/encode.h>
#include <zlib.h>
#include <zstd.h>

#include "unit/scrub/model.h"

#define PACKED_MAX (4 * MIB)

/* Each appends text as a stream that is finished, or else only flushed. */
struct packer {
	void (*pack)(struct buf *out, struct slice text, int window_bits,
		     bool finished);
	enum filter_coding coding;
	int window_bits;
};

static void pack_zlib(struct buf *out, struct slice text, int window_bits,
		      bool finished)
{
	z_stream z = {
		.next_in = text.ptr,
		.avail_in = (uInt)text.len,
		.next_out = buf_reserve(out, PACKED_MAX),
		.avail_out = PACKED_MAX,
	};

	assert_int_equal(deflateInit2(&z, 1, Z_DEFLATED, window_bits, 8,
				      Z_DEFAULT_STRATEGY),
			 Z_OK);
	assert_int_equal(deflate(&z, finished ? Z_FINISH : Z_SYNC_FLUSH),
			 finished ? Z_STREAM_END : Z_OK);
	buf_commit(out, z.total_out);
	deflateEnd(&z);
}

static void pack_brotli(struct buf *out, struct slice text, int window_bits,
			bool finished)
{
	BrotliEncoderState *b = BrotliEncoderCreateInstance(NULL, NULL, NULL);
	uint8_t *next = buf_reserve(out, PACKED_MAX);
	size_t room = PACKED_MAX;

	BrotliEncoderSetParameter(b, BROTLI_PARAM_QUALITY, 3);
	BrotliEncoderSetParameter(b, BROTLI_PARAM_LGWIN, (uint32_t)window_bits);
	BrotliEncoderSetParameter(b, BROTLI_PARAM_LARGE_WINDOW,
				  window_bits > BROTLI_MAX_WINDOW_BITS);
	assert_true(BrotliEncoderCompressStream(
		b, finished ? BROTLI_OPERATION_FINISH : BROTLI_OPERATION_FLUSH,
		&text.len, &text.ptr, &room, &next, NULL));
	buf_commit(out, PACKED_MAX - room);
	BrotliEncoderDestroyInstance(b);
}

static void pack_zstd(struct buf *out, struct slice text, int window_bits,
		      bool finished)
{
	ZSTD_CCtx *z = ZSTD_createCCtx();
	ZSTD_inBuffer from = {text.ptr, text.len, 0};
	ZSTD_outBuffer to = {buf_reserve(out, PACKED_MAX), PACKED_MAX, 0};

	ZSTD_CCtx_setParameter(z, ZSTD_c_windowLog, window_bits);
	ZSTD_CCtx_setParameter(z, ZSTD_c_checksumFlag, 1);
	assert_int_equal(ZSTD_compressStream2(z, &to, &from, ZSTD_e_flush), 0);
	if (finished)
		assert_int_equal(ZSTD_endStream(z, &to), 0);
	buf_commit(out, to.pos);
	ZSTD_freeCCtx(z);
}

static const struct packer packers[] = {
	{pack_zlib, FILTER_GZIP, 16 + MAX_WBITS},
	{pack_zstd, FILTER_ZSTD, 17},
	{pack_zlib, FILTER_DEFLATE, MAX_WBITS},
	{pack_zlib, FILTER_DEFLATE, -MAX_WBITS}, /* with no wrapper */
	{pack_brotli, FILTER_BROTLI, 18},
};

#define EACH_PACKER(p)                                                         \
	const struct packer *p = packers;                                      \
	(p) < packers + ARRAY_LEN(packers);                                    \
	(p)++

static void pack(const struct packer *p, struct buf *out, struct slice text)
{
	p->pack(out, text, p->window_bits, true);
}

static struct err failure_of(enum filter_coding coding, struct slice in)
{
	SCRUBBER(s, S(TOKEN));
	FILTER(f, s, coding, FILTER_BYTES);
	BYTES(out);
	struct err e, again;

	assert_int_equal(pour_split(f, in, 7, 7, &out, &e), -1);
	assert_int_equal(drain(f, &out, &again), -1);
	return e;
}

TEST(names)
{
	static const struct {
		const char *name;
		enum filter_coding coding;
	} known[] = {
		{"identity", FILTER_IDENTITY}, {"gzip", FILTER_GZIP},
		{"X-GZip", FILTER_GZIP},       {"deflate", FILTER_DEFLATE},
		{"BR", FILTER_BROTLI},	       {"zstd", FILTER_ZSTD},
	};
	static const char *const unknown[] = {"", "compress", "dcz",
					      "gzip, br"};
	enum filter_coding coding;

	for (size_t i = 0; i < ARRAY_LEN(known); i++) {
		assert_true(
			filter_coding_parse(slice_str(known[i].name), &coding));
		assert_int_equal(coding, known[i].coding);
	}
	for (size_t i = 0; i < ARRAY_LEN(unknown); i++)
		assert_false(
			filter_coding_parse(slice_str(unknown[i]), &coding));
}

TEST(sees_through_each_coding_at_every_split)
{
	SCRUBBER(s, S(TOKEN));

	for (EACH_PACKER(p)) {
		BYTES(in);

		pack(p, &in, S("a " TOKEN " b " TOKEN " ghp_"));
		assert_every_split(s, p->coding, FILTER_BYTES, buf_slice(&in),
				   S("a " STARS " b " STARS " ghp_"));
		assert_every_split(s, p->coding, FILTER_BYTES, S(""), S(""));
	}
}

TEST(a_secret_across_two_members)
{
	SCRUBBER(s, S(TOKEN));

	for (EACH_PACKER(p)) {
		BYTES(in);

		pack(p, &in, slice_head(S(TOKEN), 10));
		pack(p, &in, slice_skip(S(TOKEN), 10));
		if (p->coding == FILTER_GZIP || p->coding == FILTER_ZSTD)
			assert_every_split(s, p->coding, FILTER_BYTES,
					   buf_slice(&in), S(STARS));
		else
			assert_contains(
				failure_of(p->coding, buf_slice(&in)).text,
				"more bytes follow its end");
	}
}

/* The sizes lie around that of the decoder's own buffer. */
TEST(a_flushed_event_comes_out_at_once)
{
	static const size_t sizes[] = {9, 32 * KIB, 32 * KIB + 1, 64 * KIB,
				       300 * KIB};
	SCRUBBER(s, S(TOKEN));

	for (EACH_PACKER(p)) {
		for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
			FILTER(f, s, p->coding, FILTER_BYTES);
			BYTES(event);
			BYTES(in);
			BYTES(out);
			struct err e;

			buf_printf(&event, "data:%*s\n\n", (int)sizes[i] - 7,
				   "");
			p->pack(&in, buf_slice(&event), p->window_bits, false);
			assert_int_equal(pour(f, buf_slice(&in), &out, &e), 0);
			assert_same(&out, buf_slice(&event));
		}
	}
}

TEST(a_stream_cut_anywhere_fails_and_keeps_what_it_held)
{
	SCRUBBER(s, S(TOKEN));

	for (EACH_PACKER(p)) {
		BYTES(in);

		pack(p, &in, S("x" TOKEN));
		for (size_t len = 1; len < buf_len(&in); len++) {
			FILTER(f, s, p->coding, FILTER_BYTES);
			BYTES(out);
			struct err e;

			assert_int_equal(pour_split(f, slice_of(in.mem, len),
						    len, len, &out, &e),
					 -1);
			assert_contains(e.text, "cut short");
			assert_true(
				slice_starts(S("x" STARS), buf_slice(&out)));
		}
	}
}

TEST(a_mislabelled_body_fails)
{
	for (EACH_PACKER(p))
		assert_contains(
			failure_of(p->coding, S("\x17 plain " TOKEN)).text,
			"cannot decode");
	/* The magic number of zstd 0.7. */
	assert_contains(
		failure_of(FILTER_ZSTD, S("\x27\xb5\x2f\xfd\0\x88")).text,
		"not a frame");
}

TEST(a_window_past_the_limit_is_refused)
{
	SCRUBBER(s, S(TOKEN));
	BYTES(in);

	pack_zstd(&in, S("fits"), 23, true);
	assert_every_split(s, FILTER_ZSTD, FILTER_BYTES, buf_slice(&in),
			   S("fits"));
	buf_clear(&in);
	pack_zstd(&in, S("does not"), 24, true);
	assert_contains(failure_of(FILTER_ZSTD, buf_slice(&in)).text,
			"larger than 8 MiB");
	buf_clear(&in);
	pack_brotli(&in, S("does not"), 25, true);
	assert_contains(failure_of(FILTER_BROTLI, buf_slice(&in)).text,
			"WINDOW_BITS");
}

/* How many filters can be in the middle of this stream at once. */
static size_t most_at_once(enum filter_coding coding,
			   enum filter_framing framing, struct slice in)
{
	SCRUBBER(s, S(TOKEN));
	struct filter *filters[64];
	struct slice out;
	struct err e;
	size_t count = 0;
	int status;

	do {
		assert_true(count < ARRAY_LEN(filters));
		filters[count] = filter_new(s, coding, framing);
		filter_feed(filters[count], in);
		while ((status = filter_next(filters[count], &out, &e)) > 0)
			continue;
		count++;
	} while (status == 0);
	assert_int_equal(e.code, ERR_LIMIT);
	for (size_t i = 0; i < count; i++)
		filter_free(filters[i]);
	return count - 1;
}

TEST(all_windows_together_are_bounded)
{
	AUTO(freep) uint8_t *zeros = xcalloc(5, MIB);
	BYTES(zstd);
	BYTES(brotli);

	pack_zstd(&zstd, S("x"), 23, false);
	pack_brotli(&brotli, slice_of(zeros, 5 * MIB), 23, false);
	assert_in_range(
		most_at_once(FILTER_ZSTD, FILTER_BYTES, buf_slice(&zstd)), 28,
		31);
	assert_in_range(
		most_at_once(FILTER_BROTLI, FILTER_BYTES, buf_slice(&brotli)),
		28, 31);
	assert_in_range(
		most_at_once(FILTER_ZSTD, FILTER_BYTES, buf_slice(&zstd)), 28,
		31);
}

TEST(a_bomb_comes_out_in_small_pieces)
{
	AUTO(freep) uint8_t *zeros = xcalloc(16, MIB);
	SCRUBBER(s, S(TOKEN));

	for (EACH_PACKER(p)) {
		FILTER(f, s, p->coding, FILTER_BYTES);
		BYTES(in);
		struct slice out;
		struct err e;
		size_t total = 0;

		pack(p, &in, slice_of(zeros, 16 * MIB));
		filter_feed(f, buf_slice(&in));
		filter_end(f);
		for (; filter_next(f, &out, &e) > 0; total += out.len)
			assert_in_range(out.len, 1, 32 * KIB);
		assert_int_equal(total, 16 * MIB);
	}
}

TEST(agrees_with_the_model)
{
	SCRUBBER(s, S(TOKEN));

	for (uint64_t round = 0; round < 40; round++) {
		const struct packer *p = &packers[round % ARRAY_LEN(packers)];
		FILTER(f, s, p->coding, FILTER_BYTES);
		uint64_t seed = round;
		BYTES(text);
		BYTES(expected);
		BYTES(in);
		BYTES(out);
		struct err e;

		for (size_t n = below(&seed, 2000); n > 0; n--) {
			put_random(&text, &seed, S("ghp_ \n"),
				   below(&seed, 50));
			buf_put(&text,
				slice_head(S(TOKEN), 20 + below(&seed, 20)));
		}
		model_scrub(&expected, buf_slice(&text), &S(TOKEN), 1);
		pack(p, &in, buf_slice(&text));
		assert_int_equal(
			pour_randomly(f, buf_slice(&in), &seed, &out, &e), 0);
		assert_same(&out, buf_slice(&expected));
	}
}

static void put_message(struct buf *out, const struct packer *p,
			struct slice text)
{
	BYTES(packed);

	if (p != NULL)
		pack(p, &packed, text);
	buf_u8(out, p != NULL);
	buf_str32(out, p != NULL ? buf_slice(&packed) : text);
}

TEST(grpc_messages_are_decoded_one_by_one)
{
	SCRUBBER(s, S(TOKEN));
	const struct slice sent[] = {S("a " TOKEN), S(""), S("ghp_")};
	const struct slice masked[] = {S("a " STARS), S(""), S("ghp_")};

	for (EACH_PACKER(p)) {
		BYTES(in);
		BYTES(expected);

		for (size_t i = 0; i < 2 * ARRAY_LEN(sent); i++) {
			put_message(&in, i % 2 ? p : NULL, sent[i / 2]);
			put_message(&expected, NULL, masked[i / 2]);
		}
		buf_put(&in, S("\1\0\0\0\0"));
		put_message(&expected, NULL, S(""));
		assert_every_split(s, p->coding, FILTER_GRPC, buf_slice(&in),
				   buf_slice(&expected));
	}
}

TEST(long_grpc_messages_reach_a_reader_that_pauses)
{
	SCRUBBER(s, S(TOKEN));

	for (uint64_t round = 0; round < 10; round++) {
		FILTER(f, s, FILTER_GZIP, FILTER_GRPC);
		uint64_t seed = round;
		BYTES(in);
		BYTES(expected);
		BYTES(out);
		struct err e;

		for (size_t i = 0; i < 4; i++) {
			BYTES(text);
			BYTES(masked);

			put_random(&text, &seed, S("ghp_ "),
				   below(&seed, 300 * KIB));
			buf_put(&masked, buf_slice(&text));
			buf_put(&text, S(TOKEN));
			buf_put(&masked, S(STARS));
			put_message(&in, i % 2 ? packers : NULL,
				    buf_slice(&text));
			put_message(&expected, NULL, buf_slice(&masked));
		}
		assert_int_equal(
			pour_randomly(f, buf_slice(&in), &seed, &out, &e), 0);
		assert_same(&out, buf_slice(&expected));
	}
}

static struct err grpc_failure_of(struct slice in)
{
	SCRUBBER(s, S(TOKEN));
	FILTER(f, s, FILTER_GZIP, FILTER_GRPC);
	BYTES(out);
	struct err e;

	assert_int_equal(pour_split(f, in, in.len, in.len, &out, &e), -1);
	assert_int_equal(buf_len(&out), 0);
	return e;
}

TEST(nothing_comes_of_a_bad_grpc_message)
{
	BYTES(in);

	put_message(&in, packers, S(TOKEN));
	for (size_t len = 1; len < buf_len(&in); len++)
		assert_contains(grpc_failure_of(slice_of(in.mem, len)).text,
				"gRPC message is cut short");
	in.mem[4]--;
	assert_contains(grpc_failure_of(buf_slice(&in)).text,
			"gzip body is cut short");
	assert_contains(grpc_failure_of(S("\1\0\0\0\5plain")).text,
			"cannot decode");
	assert_contains(grpc_failure_of(S("\2\0\0\0\0")).text, "not gRPC");
}

TEST(grpc_messages_are_bounded_alone_and_together)
{
	AUTO(freep) uint8_t *zeros = xcalloc(1, FILTER_MESSAGE_MAX + 1);
	BYTES(in);

	put_message(&in, packers, slice_of(zeros, FILTER_MESSAGE_MAX + 1));
	assert_contains(grpc_failure_of(buf_slice(&in)).text,
			"longer than 32 MiB");
	buf_clear(&in);
	put_message(&in, packers, slice_of(zeros, FILTER_MESSAGE_MAX));
	assert_int_equal(most_at_once(FILTER_GZIP, FILTER_GRPC,
				      slice_of(in.mem, buf_len(&in) - 1)),
			 FILTER_MESSAGES_MAX / FILTER_MESSAGE_MAX);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names),
		cmocka_unit_test(sees_through_each_coding_at_every_split),
		cmocka_unit_test(a_secret_across_two_members),
		cmocka_unit_test(a_flushed_event_comes_out_at_once),
		cmocka_unit_test(
			a_stream_cut_anywhere_fails_and_keeps_what_it_held),
		cmocka_unit_test(a_mislabelled_body_fails),
		cmocka_unit_test(a_window_past_the_limit_is_refused),
		cmocka_unit_test(all_windows_together_are_bounded),
		cmocka_unit_test(a_bomb_comes_out_in_small_pieces),
		cmocka_unit_test(agrees_with_the_model),
		cmocka_unit_test(grpc_messages_are_decoded_one_by_one),
		cmocka_unit_test(long_grpc_messages_reach_a_reader_that_pauses),
		cmocka_unit_test(nothing_comes_of_a_bad_grpc_message),
		cmocka_unit_test(grpc_messages_are_bounded_alone_and_together),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
