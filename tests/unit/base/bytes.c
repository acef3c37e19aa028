/* Slices, readers, buffers and arenas. */
#include "base/arena.h"
#include "base/buf.h"
#include "base/reader.h"
#include "unit/unit.h"

TEST(slicing_stops_at_the_end)
{
	struct slice rest = S("a,,b"), none = {0};

	assert_slice(slice_head(rest, SIZE_MAX), "a,,b");
	assert_slice(slice_skip(rest, SIZE_MAX), "");
	assert_slice(slice_cut(&rest, ','), "a");
	assert_slice(slice_cut(&rest, ','), "");
	assert_slice(slice_cut(&rest, ','), "b");
	assert_int_equal(rest.len, 0);
	assert_slice(slice_trim(S(" \t\r\na b\n")), "a b");
	assert_true(slice_eq(none, S("")) && slice_ends(none, none));
	assert_false(slice_starts(S("a"), S("ab")));
	assert_false(slice_ends(S("b"), S("ab")));
	assert_false(slice_has(none, '\0'));
}

TEST(only_ascii_letters_fold)
{
	assert_true(slice_eq_nocase(S("Az-1"), S("aZ-1")));
	assert_false(slice_eq_nocase(S("@["), S("`{")));
	assert_false(slice_eq_nocase(S("\xc4"), S("\xe4")));
	assert_false(slice_eq_nocase(S("a\0b"), S("a\0c")));
}

TEST(numbers_are_digits_alone)
{
	static const char *const bad[] = {"",
					  "+1",
					  "-1",
					  " 1",
					  "1 ",
					  "0x1",
					  "1e3",
					  "18446744073709551616",
					  "99999999999999999999"};
	uint64_t n = 0;

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(slice_to_u64(slice_str(bad[i]), UINT64_MAX, &n));
	assert_true(slice_to_u64(S("18446744073709551615"), UINT64_MAX, &n));
	assert_true(n == UINT64_MAX);
	assert_true(slice_to_u64(S("255"), 255, &n));
	assert_false(slice_to_u64(S("256"), 255, &n));
	assert_int_equal(n, 255);
}

TEST(a_string_is_never_cut_short)
{
	char out[4];

	assert_true(slice_to_str(S("abc"), out, sizeof(out)));
	assert_string_equal(out, "abc");
	assert_false(slice_to_str(S("abcd"), out, sizeof(out)));
	assert_false(slice_to_str(S("a\0b"), out, sizeof(out)));
}

static const struct slice record = S_INIT("\1"
					  "\2\3"
					  "\4\5\6\7"
					  "\10\11\12\13\14\15\16\17"
					  "\1x"
					  "\0\2yy"
					  "\0\0\0\0");

static bool read_record(struct slice s)
{
	struct reader r = rd_new(s);
	bool same = rd_u8(&r) == 1 && rd_be16(&r) == 0x0203 &&
		    rd_be32(&r) == 0x04050607 &&
		    rd_be64(&r) == 0x08090a0b0c0d0e0f &&
		    slice_eq(rd_str8(&r), S("x")) &&
		    slice_eq(rd_str16(&r), S("yy")) && rd_str32(&r).len == 0;

	return same && rd_done(&r);
}

TEST(what_a_buffer_writes_a_reader_reads)
{
	AUTO(buf_fini) struct buf b = buf_new(KIB);

	buf_u8(&b, 1);
	buf_be16(&b, 0x0203);
	buf_be32(&b, 0x04050607);
	buf_be64(&b, 0x08090a0b0c0d0e0f);
	buf_str8(&b, S("x"));
	buf_str16(&b, S("yy"));
	buf_str32(&b, S(""));
	assert_true(slice_eq(buf_slice(&b), record));
	assert_true(read_record(record));
	for (size_t len = 0; len < record.len; len++)
		assert_false(read_record(slice_head(record, len)));
	buf_u8(&b, 0);
	assert_false(read_record(buf_slice(&b)));
}

TEST(a_failed_reader_yields_nothing_more)
{
	struct reader r = rd_new(S("\1\2\3\377abc"));

	assert_int_equal(rd_be24(&r), 0x010203);
	assert_int_equal(rd_str8(&r).len, 0);
	assert_int_equal(rd_u8(&r), 0);
	assert_int_equal(rd_rest(&r).len, 0);
	assert_false(rd_more(&r) || rd_done(&r));
}

TEST(a_write_past_the_cap_spoils_the_buffer)
{
	static const uint8_t long_text[256];
	AUTO(buf_fini) struct buf b = buf_new(4), wide = buf_new(KIB);

	buf_str(&b, "abc");
	buf_str(&b, "de");
	buf_str(&b, "f");
	assert_true(b.bad);
	assert_slice(buf_slice(&b), "abc");
	buf_clear(&b);
	buf_decimal(&b, 1230);
	assert_false(b.bad);
	assert_slice(buf_slice(&b), "1230");
	assert_null(buf_reserve(&b, SIZE_MAX));
	buf_str8(&wide, slice_of(long_text, sizeof(long_text)));
	assert_true(wide.bad);
}

TEST(a_queue_keeps_its_order_as_it_grows_and_moves)
{
	AUTO(buf_fini) struct buf b = buf_new_wiped(4 * KIB);
	uint32_t written = 0, read = 0;

	for (size_t round = 0; round < 500; round++) {
		for (size_t n = round % 13; n > 0; n--)
			buf_be32(&b, written++);
		for (size_t n = round % 11; n > 0 && read < written; n--) {
			struct reader r = rd_new(buf_slice(&b));

			assert_int_equal(rd_be32(&r), read++);
			buf_consume(&b, sizeof(read));
		}
	}
	assert_false(b.bad);
	assert_int_equal(buf_len(&b), sizeof(read) * (written - read));
}

TEST(a_wiped_buffer_leaves_no_copy_behind)
{
	uint8_t room[8] = {0};
	struct buf b = buf_over(room, sizeof(room));

	b.wipe = true;
	buf_str(&b, "abcdefg");
	buf_consume(&b, 4);
	assert_memory_equal(room, "\0\0\0\0efg", sizeof(room));
	buf_str(&b, "hi");
	assert_memory_equal(room, "efghi\0\0", sizeof(room));
	buf_fini(&b);
	assert_memory_equal(room, "\0\0\0\0\0\0\0", sizeof(room));
}

TEST(growing_wipes_the_old_memory)
{
	uint8_t room[4];
	AUTO(buf_fini) struct buf b = buf_over(room, sizeof(room));

	/* Borrowed at first, only so that the test may look afterwards. */
	b.wipe = true;
	b.cap = KIB;
	buf_str(&b, "abcd");
	buf_str(&b, "e");
	b.borrowed = false;
	assert_slice(buf_slice(&b), "abcde");
	assert_memory_equal(room, "\0\0\0", sizeof(room));
}

TEST(an_arena_gives_zeroed_aligned_lasting_memory)
{
	AUTO(arena_fini) struct arena a = {0};
	const char *first = arena_str(&a, S("first"));

	for (size_t len = 1; len < 3 * KIB; len += 97) {
		uint8_t *p = arena_alloc(&a, len, 1);

		assert_int_equal((uintptr_t)p % _Alignof(max_align_t), 0);
		for (size_t i = 0; i < len; i++)
			assert_int_equal(p[i], 0);
		memset(p, 0xff, len);
		assert_slice(arena_copy(&a, S("odd")), "odd");
	}
	assert_string_equal(first, "first");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slicing_stops_at_the_end),
		cmocka_unit_test(only_ascii_letters_fold),
		cmocka_unit_test(numbers_are_digits_alone),
		cmocka_unit_test(a_string_is_never_cut_short),
		cmocka_unit_test(what_a_buffer_writes_a_reader_reads),
		cmocka_unit_test(a_failed_reader_yields_nothing_more),
		cmocka_unit_test(a_write_past_the_cap_spoils_the_buffer),
		cmocka_unit_test(a_queue_keeps_its_order_as_it_grows_and_moves),
		cmocka_unit_test(a_wiped_buffer_leaves_no_copy_behind),
		cmocka_unit_test(growing_wipes_the_old_memory),
		cmocka_unit_test(an_arena_gives_zeroed_aligned_lasting_memory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
