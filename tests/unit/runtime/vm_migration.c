#include "runtime/vm/migration.h"
#include "unit/unit.h"

#define PAGES 4
#define RAM (PAGES * MIGRATION_PAGE)

enum {
	ZERO = 0x02,
	SIZES = 0x04,
	PAGE = 0x08,
	END = 0x10,
	SAME = 0x20,
};

static uint8_t memory[RAM];
static size_t pages_given;

static int on_page(UNUSED struct migration *m, uint64_t offset,
		   struct slice page, UNUSED struct err *e)
{
	assert_true(offset + page.len <= RAM);
	memcpy(memory + offset, page.ptr, page.len);
	pages_given++;
	return 0;
}

static void put_start(struct buf *b, uint64_t ram_bytes)
{
	buf_put(b, S("QEVM\0\0\0\3\7"));
	buf_str32(b, S("microvm"));
	buf_put(b, S("\1\0\0\0\2\3ram\0\0\0\0\0\0\0\4"));
	buf_be64(b, (ram_bytes + MIGRATION_PAGE) | SIZES);
	buf_str8(b, S(MIGRATION_RAM));
	buf_be64(b, ram_bytes);
	buf_str8(b, S("pc.bios"));
	buf_be64(b, MIGRATION_PAGE);
}

/* With no block, of the same as the last. */
static void put_page(struct buf *b, const char *block, uint64_t number,
		     uint8_t fill)
{
	buf_be64(b, number * MIGRATION_PAGE | (fill == 0 ? ZERO : PAGE) |
			    (block == NULL ? SAME : 0));
	if (block != NULL)
		buf_str8(b, slice_str(block));
	for (size_t i = 0; i < (fill == 0 ? 1 : MIGRATION_PAGE); i++)
		buf_u8(b, fill);
}

static void put_end(struct buf *b)
{
	buf_be64(b, END);
	buf_put(b, S("\x7e\0\0\0\2\4and the devices"));
}

/* Returns -1, or whether the stream is whole. */
static int part(struct slice stream, size_t step, struct buf *rest,
		struct err *e)
{
	struct migration m = {RAM, rest, on_page};
	AUTO(buf_fini) struct buf in = buf_new(MIB);

	memset(memory, 0, sizeof(memory));
	pages_given = 0;
	buf_clear(rest);
	for (; stream.len > 0; stream = slice_skip(stream, step)) {
		buf_put(&in, slice_head(stream, step));
		if (migration_take(&m, &in, e) < 0)
			return -1;
	}
	return migration_is_whole(&m);
}

TEST(the_memory_is_taken_out_however_the_stream_is_cut)
{
	AUTO(buf_fini) struct buf all = buf_new(MIB);
	AUTO(buf_fini) struct buf wanted = buf_new(MIB);
	AUTO(buf_fini) struct buf rest = buf_new(MIB);
	struct err e;

	put_start(&all, RAM);
	put_page(&all, MIGRATION_RAM, 0, 0);
	put_page(&all, NULL, 1, 'a');
	put_page(&all, NULL, 2, 'b');
	put_page(&all, NULL, 3, 0);
	put_page(&all, "pc.bios", 0, 'c');
	put_page(&all, NULL, 0, 'd');
	put_page(&all, MIGRATION_RAM, 1, 0);
	put_end(&all);

	put_start(&wanted, RAM);
	put_page(&wanted, "pc.bios", 0, 'c');
	put_page(&wanted, NULL, 0, 'd');
	put_end(&wanted);

	for (size_t step = 1; step < 2 * buf_len(&all); step += 1 + step / 2) {
		assert_int_equal(part(buf_slice(&all), step, &rest, &e), 1);
		assert_true(slice_eq(buf_slice(&rest), buf_slice(&wanted)));
		assert_int_equal(pages_given, 3);
		for (size_t i = 0; i < RAM; i++)
			assert_int_equal(memory[i],
					 i / MIGRATION_PAGE == 2 ? 'b' : 0);
	}
}

static void assert_refused(struct buf *stream, size_t room, const char *why)
{
	AUTO(buf_fini) struct buf rest = buf_new(room);
	struct err e;

	put_end(stream);
	assert_int_equal(part(buf_slice(stream), 100, &rest, &e), -1);
	assert_contains(e.text, why);
	buf_clear(stream);
}

TEST(an_unsound_stream_is_refused)
{
	AUTO(buf_fini) struct buf b = buf_new(MIB);

	buf_str(&b, "not a migration");
	assert_refused(&b, MIB, "not in a form");

	put_start(&b, 2 * RAM);
	assert_refused(&b, MIB, "not in a form");

	put_start(&b, RAM);
	put_page(&b, MIGRATION_RAM, PAGES, 'a');
	assert_refused(&b, MIB, "not in a form");

	put_start(&b, RAM);
	buf_be64(&b, 0x40); /* a difference from an earlier page */
	assert_refused(&b, MIB, "not in a form");

	buf_put(&b, S("QEVM\0\0\0\3\7\x7f\0\0\0"));
	while (buf_len(&b) < 2 * MIGRATION_ITEM_MAX)
		buf_str(&b, "a name with no end");
	assert_refused(&b, MIB, "not in a form");

	put_start(&b, RAM);
	put_page(&b, "pc.bios", 0, 'a');
	assert_refused(&b, KIB, "too large");
}

TEST(a_stream_that_ends_among_the_pages_is_not_whole)
{
	AUTO(buf_fini) struct buf b = buf_new(MIB);
	AUTO(buf_fini) struct buf rest = buf_new(MIB);
	struct err e;

	put_start(&b, RAM);
	put_page(&b, MIGRATION_RAM, 0, 'a');
	assert_int_equal(part(buf_slice(&b), MIB, &rest, &e), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_memory_is_taken_out_however_the_stream_is_cut),
		cmocka_unit_test(an_unsound_stream_is_refused),
		cmocka_unit_test(
			a_stream_that_ends_among_the_pages_is_not_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
