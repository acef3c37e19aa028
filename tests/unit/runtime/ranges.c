#include "runtime/ranges.h"
#include "unit/in_scratch.h"

static uid_t range_for(const struct home *home, const char *tenant)
{
	uid_t first = 0;
	struct err e;

	if (range_of(home, tenant, &first, &e) < 0)
		fail_msg("%s", e.text);
	return first;
}

TEST(the_default_tenant_has_a_fixed_range_and_leaves_no_note)
{
	const struct home home = {.fd = AT_FDCWD};

	assert_int_equal(range_for(&home, "default"), 2027618304);
	assert_int_equal(range_for(NULL, NULL), range_for(&home, "default"));
	assert_false(exists(AT_FDCWD, RANGES_FOLDER));
}

TEST(each_tenant_keeps_a_range_of_its_own_until_there_are_none)
{
	const struct home home = {.fd = AT_FDCWD};
	bool taken[RANGES] = {false};
	uid_t first = 0;
	struct err e;

	for (int i = 0; i < RANGES; i++) {
		AUTO(freep) char *name = xasprintf("tenant-%d", i);
		const char *tenant = i > 0 ? name : "default";

		first = range_for(&home, tenant);

		uint32_t number = (first - RANGES_START) / RANGE_LEN;
		assert_in_range(number, 0, RANGES - 1);
		assert_false(taken[number]);
		taken[number] = true;
		if (i % 100 == 0)
			assert_int_equal(range_for(&home, tenant), first);
	}
	assert_int_equal(range_of(&home, "one-more", &first, &e), -1);
	assert_contains(e.text, "all 4093 ranges");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(
			the_default_tenant_has_a_fixed_range_and_leaves_no_note),
		scratch_test(
			each_tenant_keeps_a_range_of_its_own_until_there_are_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
