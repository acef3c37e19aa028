#include "http/websocket.h"

#include "unit/unit.h"

#define MESSAGE_MAX (128 * KIB)

/* Each message as its opcode, a colon, its data and a bar; then any error. */
static void transcribe(enum http_role role, struct slice in, size_t step,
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
			buf_printf(out, "%d:", m.opcode);
			buf_put(out, m.data);
			buf_u8(out, '|');
		}
	}
	if (got < 0)
		buf_str(out, e.text);
}

TEST(frames_are_read_at_every_split)
{
	/* The first two are those of RFC 6455, 5.7. */
	static const struct {
		enum http_role role;
		struct slice bytes;
		const char *told;
	} cases[] = {
		{HTTP_SERVER,
		 S_INIT("\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58"),
		 "1:Hello|"},
		{HTTP_CLIENT, S_INIT("\x01\x03Hel\x80\x02lo"), "1:Hello|"},
		{HTTP_CLIENT, S_INIT("\x02\x01x\x89\x01p\x80\x00\x81\x00"),
		 "9:p|2:x|1:|"},
		{HTTP_SERVER, S_INIT("\x81\x00"), "is not masked"},
		{HTTP_CLIENT, S_INIT("\x81\x80mask"), "is masked"},
		{HTTP_CLIENT, S_INIT("\xc1\x00"), "extension"},
		{HTTP_CLIENT, S_INIT("\x83\x00"), "unknown opcode"},
		{HTTP_CLIENT, S_INIT("\x09\x00"), "long or fragmented"},
		{HTTP_CLIENT, S_INIT("\x89\x7e\x00\x7e"), "long or fragmented"},
		{HTTP_CLIENT, S_INIT("\x80\x00"), "out of sequence"},
		{HTTP_CLIENT, S_INIT("\x01\x00\x81\x00"), "out of sequence"},
		{HTTP_CLIENT, S_INIT("\x01\x01x\x80\x7f\0\0\0\0\0\x02\0\0"),
		 "longer than"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		for (size_t step = 1; step <= cases[i].bytes.len; step++) {
			AUTO(buf_fini) struct buf out = buf_new(KIB);

			transcribe(cases[i].role, cases[i].bytes, step, &out);
			AUTO(freep) char *told = slice_dup(buf_slice(&out));
			assert_contains(told, cases[i].told);
		}
	}
}

TEST(what_one_end_writes_the_other_reads)
{
	static const size_t lengths[] = {0,	125,   126,
					 65535, 65536, MESSAGE_MAX};
	static uint8_t data[MESSAGE_MAX];

	for (size_t i = 0; i < sizeof(data); i++)
		data[i] = (uint8_t)(i % 251);
	for (size_t i = 0; i < 2 * ARRAY_LEN(lengths); i++) {
		AUTO(buf_fini) struct buf frame = buf_new(MIB);
		AUTO(buf_fini) struct buf out = buf_new(MIB);
		struct slice sent = slice_of(data, lengths[i / 2]);

		ws_put(&frame, i % 2 ? HTTP_CLIENT : HTTP_SERVER, WS_BINARY,
		       sent);
		transcribe(i % 2 ? HTTP_SERVER : HTTP_CLIENT, buf_slice(&frame),
			   1001, &out);
		assert_int_equal(buf_len(&out), sent.len + strlen("2:|"));
		assert_true(slice_starts(slice_skip(buf_slice(&out), 2), sent));
	}
}

TEST(only_the_answer_to_this_key_grants_the_upgrade)
{
	AUTO(http_msg_fini) struct http_msg request = {0};
	AUTO(http_msg_fini) struct http_msg other = {0};
	AUTO(http_msg_fini) struct http_msg response = {0};
	struct err e;

	assert_int_equal(ws_grant(&request, &response, &e), -1);
	ws_ask(&request);
	ws_ask(&other);
	assert_int_equal(ws_grant(&request, &response, &e), 0);
	assert_true(ws_granted(&request, &response));
	assert_false(ws_granted(&other, &response));
	http_remove(&other, S("sec-websocket-key"));
	assert_int_equal(ws_grant(&other, &response, &e), -1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_are_read_at_every_split),
		cmocka_unit_test(what_one_end_writes_the_other_reads),
		cmocka_unit_test(
			only_the_answer_to_this_key_grants_the_upgrade),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
