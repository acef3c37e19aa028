#include "unit/scrub/support.h"

#include "scrub/sieve.h"

static size_t find_plainly(const struct sieve *s, struct slice text, size_t at)
{
	while (at + SIEVE_WIDTH <= text.len &&
	       !sieve_passes(s, slice_of(text.ptr + at, SIEVE_WIDTH)))
		at++;
	return at;
}

/* Each place in turn, which tries every lane and every length of tail. */
static void check_engine(const struct sieve_engine *engine, uint64_t seed)
{
	size_t len = SIEVE_WIDTH + below(&seed, 300);
	AUTO(freep) uint8_t *bytes = xmalloc(len);
	struct slice text = slice_of(bytes, len);
	struct sieve s = {0};
	size_t planted = 0;

	for (size_t i = 0; i < len; i++)
		bytes[i] = (uint8_t)below(&seed, 256);
	for (size_t heads = 1 + below(&seed, 40); heads > 0; heads--) {
		uint8_t head[SIEVE_WIDTH];

		for (size_t i = 0; i < SIEVE_WIDTH; i++)
			head[i] = (uint8_t)below(&seed, 256);
		sieve_add(&s, head);
		if (heads % 16 == 1) {
			planted = below(&seed, len - SIEVE_WIDTH + 1);
			memcpy(bytes + planted, head, SIEVE_WIDTH);
		}
	}
	assert_in_range(engine->find(&s, text, 0), 0, planted);
	for (size_t from = 0; from <= len; from++)
		assert_int_equal(engine->find(&s, text, from),
				 find_plainly(&s, text, from));
}

TEST(every_engine_finds_the_same_places)
{
	for (size_t i = 0; i < sieve_engine_count; i++) {
		if (!sieve_engines[i].usable()) {
			print_message("this processor lacks %s\n",
				      sieve_engines[i].name);
			continue;
		}
		for (uint64_t seed = 0; seed < 300; seed++)
			check_engine(&sieve_engines[i], seed);
	}
}

TEST(the_last_engine_runs_anywhere)
{
	assert_string_equal(sieve_engines[sieve_engine_count - 1].name,
			    "portable");
	assert_true(sieve_engines[sieve_engine_count - 1].usable());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_engine_finds_the_same_places),
		cmocka_unit_test(the_last_engine_runs_anywhere),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
