#include "unit/scrub/support.h"

#include <stdio.h>

#include "unit/scrub/model.h"

TEST(masks_at_every_split)
{
	static const struct {
		const char *secret, *in, *out;
	} cases[] = {
		{TOKEN, TOKEN, STARS},
		{TOKEN, "a" TOKEN "b" TOKEN TOKEN, "a" STARS "b" STARS STARS},
		{TOKEN, "ghp_Can" TOKEN, "ghp_Can" STARS},
		{TOKEN, "ends ghp_Canary01", "ends ghp_Canary01"},
		{TOKEN, "ghp_Canary0123456789abcdefXYz",
		 "ghp_Canary0123456789abcdefXYz"},
		{"abab", "xabababy aba", "x******y aba"},
		{"aaaa", "aaa aaaaaaa", "aaa *******"},
		{"two words", "two two words", "two *********"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		SCRUBBER(s, slice_str(cases[i].secret));

		assert_every_split(s, FILTER_IDENTITY, FILTER_BYTES,
				   slice_str(cases[i].in),
				   slice_str(cases[i].out));
	}
}

TEST(masking_one_secret_does_not_hide_another)
{
	SCRUBBER(s, S("one-shared"));

	scrubber_add(s, S("shared-two"));
	scrubber_add(s, S("one-"));
	assert_every_split(s, FILTER_IDENTITY, FILTER_BYTES,
			   S("<one-shared-two> one-share"),
			   S("<**************> ****share"));
}

static size_t held_after(const struct scrubber *s, struct slice in)
{
	FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
	BYTES(out);
	struct err e;

	assert_int_equal(pour(f, in, &out, &e), 0);
	return in.len - buf_len(&out);
}

TEST(holds_back_only_what_may_begin_a_secret)
{
	static const struct {
		const char *in;
		size_t held;
	} cases[] = {
		{"data: hello", 0},
		{"data: g", 1},
		{"data: gh", 2},
		{"data: gx", 0},
		{"data: ghp_Canary", 10},
		{"data: ghq_Canary", 0},
		{"data: ghp_Canary\n", 0},
		{"data: ghp_Canary\r", 0},
		{"data: ghp_Canary\" ", 12},
		{"data: " TOKEN "\n", 0},
	};
	SCRUBBER(s, S(TOKEN));

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_int_equal(held_after(s, slice_str(cases[i].in)),
				 cases[i].held);

	BYTES(longest); /* each byte as \u00XX */
	buf_printf(&longest, "%-*s", 6 * (int)strlen(TOKEN), "ghp");
	assert_int_equal(held_after(s, buf_slice(&longest)), buf_len(&longest));
	buf_u8(&longest, ' ');
	assert_int_equal(held_after(s, buf_slice(&longest)), 0);
}

/* Or a guest with an echo could spell the secret out, byte by byte. */
TEST(a_right_guess_is_held_like_a_wrong_one)
{
	SCRUBBER(s, S(TOKEN));

	for (size_t len = strlen("ghp_"); len < strlen(TOKEN); len++) {
		char guess[] = TOKEN;

		for (const char *c = "C0az"; *c != '\0'; c++) {
			guess[len - 1] = *c;
			assert_int_equal(held_after(s, slice_of(guess, len)),
					 len);
		}
		assert_int_equal(held_after(s, slice_of(TOKEN, len)), len);
	}
}

/* The length of each piece that comes out, when text goes in by steps. */
static void put_cuts(struct buf *out, const struct scrubber *s,
		     struct slice text, size_t step)
{
	FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
	struct slice piece;
	struct err e;

	for (; text.len > 0; text = slice_skip(text, step)) {
		filter_feed(f, slice_head(text, step));
		while (filter_next(f, &piece, &e) > 0)
			buf_be64(out, piece.len);
		buf_be64(out, 0);
	}
}

static void on_guess(void *arg, const struct spelling *sp)
{
	struct buf *text = arg;
	uint64_t seed = buf_len(text);

	buf_put(text, slice_head(sp->text, below(&seed, sp->text.len)));
	buf_u8(text, 0);
	put_random(text, &seed, S("a !\"/\n"), below(&seed, 8));
}

TEST(cuts_tell_only_the_length_and_the_first_three_bytes)
{
	const struct slice alphabets[] = {S("abcXYZ019"),
					  S("a!\" /+%\xc3\xa9")};

	for (uint64_t round = 0; round < 30; round++) {
		uint64_t seed = round;
		size_t len = 8 + below(&seed, 60), step = 1 + below(&seed, 300);
		BYTES(one);
		BYTES(other);
		BYTES(text);
		BYTES(cuts);
		BYTES(other_cuts);

		put_random(&one, &seed, S("ghp_k/+"), 3);
		buf_put(&other, buf_slice(&one));
		put_random(&one, &seed, alphabets[0], len);
		put_random(&other, &seed, alphabets[round % 2], len);
		spellings_visit(buf_slice(&one), on_guess, &text);
		spellings_visit(buf_slice(&other), on_guess, &text);

		SCRUBBER(s, buf_slice(&one));
		SCRUBBER(t, buf_slice(&other));
		put_cuts(&cuts, s, buf_slice(&text), step);
		put_cuts(&other_cuts, t, buf_slice(&text), step);
		assert_same(&cuts, buf_slice(&other_cuts));
	}
}

TEST(clean_bytes_are_not_copied)
{
	SCRUBBER(s, S(TOKEN));
	FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
	struct slice in = S("nothing to hide, though ghp_ occurs\n"), out;
	struct err e;

	filter_feed(f, in);
	assert_int_equal(filter_next(f, &out, &e), 1);
	assert_ptr_equal(out.ptr, in.ptr);
	assert_int_equal(out.len, in.len);
	assert_int_equal(filter_hits(f), 0);
}

TEST(a_secret_added_meanwhile_is_masked)
{
	SCRUBBER(s, S(TOKEN));
	FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
	BYTES(out);
	struct err e;

	assert_int_equal(pour(f, S("ghp_Canary"), &out, &e), 0);
	scrubber_add(s, S("rotated-in"));
	assert_int_equal(
		pour(f, S("0123456789abcdefXYZ rotated-in\n"), &out, &e), 0);
	assert_same(&out, S(STARS " **********\n"));
	assert_int_equal(filter_hits(f), 2);
}

static unsigned hits_in(const struct scrubber *s, struct slice text)
{
	AUTO(arena_fini) struct arena arena = {0};

	return scrub_text(s, &text, &arena);
}

TEST(the_secret_least_recently_added_is_forgotten)
{
	SCRUBBER(s, S("in-use"));
	char secret[32];

	for (unsigned i = 0; i < SCRUB_SECRETS_MAX; i++) {
		snprintf(secret, sizeof(secret), "old-%03u", i);
		scrubber_add(s, slice_str(secret));
		if (i == 10)
			scrubber_add(s, S("in-use"));
	}
	assert_int_equal(hits_in(s, S("old-000")), 0);
	assert_int_equal(hits_in(s, S("old-001 in-use old-255")), 3);
}

TEST(a_whole_text)
{
	AUTO(arena_fini) struct arena arena = {0};
	SCRUBBER(s, S(TOKEN));
	struct slice clean = S("Bearer ghp_"), text = clean, empty = {0};

	assert_int_equal(scrub_text(s, &empty, &arena), 0);
	assert_int_equal(scrub_text(s, &text, &arena), 0);
	assert_ptr_equal(text.ptr, clean.ptr);
	text = S("Bearer " TOKEN);
	assert_int_equal(scrub_text(s, &text, &arena), 1);
	assert_slice(text, "Bearer " STARS);
}

TEST(the_backlog_is_bounded)
{
	SCRUBBER(s, S(TOKEN));
	FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
	AUTO(freep) uint8_t *zeros = xcalloc(1, FILTER_BACKLOG_MAX);
	struct slice out;
	struct err e;

	filter_feed(f, slice_of(zeros, FILTER_BACKLOG_MAX));
	filter_keep(f);
	filter_feed(f, S("x"));
	assert_int_equal(filter_next(f, &out, &e), -1);
	assert_int_equal(e.code, ERR_LIMIT);
}

/* Strews a text with spellings, whole, cut short and with one byte wrong. */
struct sower {
	struct buf *text;
	uint64_t *seed;
	struct slice alphabet;
	size_t one_in;
};

static void on_spelling(void *arg, const struct spelling *sp)
{
	struct sower *s = arg;
	size_t len = sp->text.len;

	if (below(s->seed, s->one_in) != 0)
		return;
	put_random(s->text, s->seed, s->alphabet,
		   below(s->seed, 3) * below(s->seed, 40));

	size_t start = buf_len(s->text), damage = below(s->seed, 4);
	buf_put(s->text,
		slice_head(sp->text, damage == 0 ? below(s->seed, len) : len));
	if (damage == 1)
		s->text->mem[start + below(s->seed, len)] ^= 1;
}

static void check_against_model(uint64_t seed, size_t secret_max)
{
	static const char *const alphabets[] = {
		"ab", "aaaaaaab", "abcXYZ019-_", "a/+ \"\\%\n\xc3\xa9", "",
	};
	struct slice alphabet =
		slice_str(alphabets[seed % ARRAY_LEN(alphabets)]);
	AUTO(scrubber_freep) struct scrubber *s = scrubber_new();
	AUTO(arena_fini) struct arena arena = {0};
	struct slice secrets[3];
	size_t count = 1 + below(&seed, ARRAY_LEN(secrets));
	BYTES(in);
	BYTES(expected);
	struct sower sower = {&in, &seed, alphabet, 8};

	for (size_t i = 0; i < count; i++) {
		BYTES(secret);

		put_random(&secret, &seed, alphabet,
			   secret_max - below(&seed, MIN(secret_max, 200)));
		secrets[i] = arena_copy(&arena, buf_slice(&secret));
		scrubber_add(s, secrets[i]);
		spellings_visit(secrets[i], on_spelling, &sower);
	}
	model_scrub(&expected, buf_slice(&in), secrets, count);

	struct slice whole = buf_slice(&in);
	unsigned hits = scrub_text(s, &whole, &arena);
	assert_same(&expected, whole);

	for (size_t round = 0; round < 3; round++) {
		FILTER(f, s, FILTER_IDENTITY, FILTER_BYTES);
		BYTES(out);
		struct err e;
		size_t step = secret_max / 16 + below(&seed, 3);

		assert_int_equal(secret_max > KIB || round == 0
					 ? pour_split(f, buf_slice(&in), 1,
						      1 + (step << 4 * round),
						      &out, &e)
					 : pour_randomly(f, buf_slice(&in),
							 &seed, &out, &e),
				 0);
		assert_same(&out, buf_slice(&expected));
		assert_int_equal(filter_hits(f), hits);
	}
}

TEST(agrees_with_the_model)
{
	for (uint64_t seed = 0; seed < 150; seed++)
		check_against_model(seed, seed % 3 == 0 ? 150 : 12);
}

TEST(agrees_with_the_model_on_the_longest_secrets)
{
	check_against_model(2, SPELLING_LEN_MAX / 6);
}

struct beginning {
	struct slice held;
	bool possible;
};

static void on_beginning(void *arg, const struct spelling *sp)
{
	struct beginning *b = arg;

	b->possible |= slice_starts(sp->text, slice_head(b->held, 3));
}

TEST(whatever_is_held_begins_like_a_spelling)
{
	SCRUBBER(s, S(TOKEN));
	size_t times_held = 0;

	for (uint64_t round = 0; round < 2000; round++) {
		uint64_t seed = round;
		BYTES(in);

		put_random(&in, &seed, S("gghhppZ2h%67_ \n"), 50);

		size_t held = held_after(s, buf_slice(&in));
		struct beginning b = {slice_skip(buf_slice(&in), 50 - held)};
		if (held == 0)
			continue;
		times_held++;
		spellings_visit(S(TOKEN), on_beginning, &b);
		assert_true(b.possible);
		assert_false(slice_has(b.held, '\n'));
	}
	assert_in_range(times_held, 100, 1900);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(masks_at_every_split),
		cmocka_unit_test(masking_one_secret_does_not_hide_another),
		cmocka_unit_test(holds_back_only_what_may_begin_a_secret),
		cmocka_unit_test(a_right_guess_is_held_like_a_wrong_one),
		cmocka_unit_test(
			cuts_tell_only_the_length_and_the_first_three_bytes),
		cmocka_unit_test(clean_bytes_are_not_copied),
		cmocka_unit_test(a_secret_added_meanwhile_is_masked),
		cmocka_unit_test(the_secret_least_recently_added_is_forgotten),
		cmocka_unit_test(a_whole_text),
		cmocka_unit_test(the_backlog_is_bounded),
		cmocka_unit_test(agrees_with_the_model),
		cmocka_unit_test(agrees_with_the_model_on_the_longest_secrets),
		cmocka_unit_test(whatever_is_held_begins_like_a_spelling),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
