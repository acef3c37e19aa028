#include "gateway/push_reader.h"

#include "unit/unit.h"

#define ID "1111111111111111111111111111111111111111"
#define NONE "0000000000000000000000000000000000000000"
#define MOVE(ref) ID " " ID " " ref
#define CERTIFICATE "push-cert@ report-status|certificate version 0.1\n|"

/* Lines are parted by |, and @ stands for NUL. It ends with a flush. */
static void frame(const char *lines, struct buf *out)
{
	for (struct slice rest = slice_str(lines); rest.len > 0;) {
		struct slice line = slice_cut(&rest, '|');

		buf_printf(out, "%04zx", strlen("0000") + line.len);
		for (size_t i = 0; i < line.len; i++)
			buf_u8(out, line.ptr[i] == '@' ? 0 : line.ptr[i]);
	}
	buf_str(out, "0000PACK, which is not read");
}

/* Each ref, after a colon if it is deleted; or the error. */
static char *outcome(struct slice body, size_t split)
{
	AUTO(push_reader_fini) struct push_reader r = {0};
	AUTO(buf_fini) struct buf text = buf_new(KIB);
	struct push_update u;
	struct err e;

	push_reader_init(&r, false);
	if (push_reader_feed(&r, slice_head(body, split), &e) < 0 ||
	    push_reader_feed(&r, slice_skip(body, split), &e) < 0)
		return xstrdup(e.text);
	assert_int_equal(r.phase, PUSH_READ);
	for (size_t at = 0; push_reader_next(&r, &at, &u);)
		buf_printf(&text, "%s%.*s%s ", u.deletes ? ":" : "",
			   SLICE_FMT(u.ref), u.has_options ? " -o" : "");
	return slice_dup(slice_trim(buf_slice(&text)));
}

TEST(a_push_reads_the_same_wherever_it_is_split)
{
	static const char *const rows[][2] = {
		{"", ""},
		{MOVE("refs/a") "@ report-status|" ID " " NONE " refs/b\n",
		 "refs/a :refs/b"},
		{"shallow " ID "\n|" MOVE("refs/a"), "refs/a"},
		{MOVE("refs/a") "@ push-options", "refs/a -o"},
		{CERTIFICATE "push-option x\n|\n|" MOVE(
			 "refs/a\n") "|"
				     "-----BEGIN PGP SIGNATURE-----\n|AAAA\n|push-cert-end\n",
		 "refs/a -o"},
		{MOVE("refs/a") "|" MOVE("refs/b@refs/c"),
		 "the name of a ref is malformed"},
		{MOVE("refs/heads/agent/../main"),
		 "the name of a ref is malformed"},
		{MOVE("refs/a\n") MOVE("refs/b"),
		 "the name of a ref is malformed"},
		{ID " 0 refs/a", "a command is malformed"},
		{"shallow x", "a shallow line is malformed"},
		{MOVE("refs/a") "|push-cert", "a command is malformed"},
		{CERTIFICATE MOVE("refs/a\n"), "its certificate is malformed"},
		{CERTIFICATE "nonce 1\n\n" MOVE("refs/a\n"),
		 "its certificate is malformed"},
		{CERTIFICATE "\n|-----BEGIN x\n|" MOVE("refs/a\n"),
		 "its certificate is malformed"},
		{CERTIFICATE "\n", "its certificate is malformed"},
		{CERTIFICATE "push-cert-end\n|" MOVE("refs/a"),
		 "the end of its certificate is malformed"},
	};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(buf_fini) struct buf body = buf_new(KIB);

		frame(rows[i][0], &body);
		for (size_t split = 0; split <= buf_len(&body); split++) {
			AUTO(freep)
			char *got = outcome(buf_slice(&body), split);

			assert_string_equal(got, rows[i][1]);
		}
	}
}

TEST(a_length_that_git_would_not_write_is_refused)
{
	static const char *const rows[] = {"0001", "0004", "fff1", "00x0",
					   "+005"};

	for (size_t i = 0; i < ARRAY_LEN(rows); i++) {
		AUTO(freep) char *got = outcome(slice_str(rows[i]), 0);

		assert_string_equal(got, "the length of a line is malformed");
	}
}

TEST(commands_are_bounded)
{
	AUTO(buf_fini) struct buf body = buf_new(2 * PUSH_COMMANDS_MAX);

	while (buf_len(&body) <= PUSH_COMMANDS_MAX)
		buf_str(&body, "005c" MOVE("refs/a"));
	buf_str(&body, "0000");

	AUTO(freep) char *got = outcome(buf_slice(&body), 0);

	assert_contains(got, "push fewer refs at once");
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_push_reads_the_same_wherever_it_is_split),
		cmocka_unit_test(a_length_that_git_would_not_write_is_refused),
		cmocka_unit_test(commands_are_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
