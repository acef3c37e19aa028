#include "runtime/cgroup_parent.h"
#include "unit/unit.h"

static void the_keepers_child_counts_as_its_parent(UNUSED void **state)
{
	static const struct {
		const char *membership, *folder;
	} cases[] = {
		{"0::/a.service\n", "/cg/a.service"},
		{"0::/a.service/airlock.keepers\n", "/cg/a.service"},
		{"0::/a/not-airlock.keepers\n", "/cg/a/not-airlock.keepers"},
		{"0::/airlock.keepers/a\n", "/cg/airlock.keepers/a"},
	};
	struct mount_entry v2 = {
		.root = "/", .point = "/cg", .type = "cgroup2"};
	const struct mount_table table = {&v2, 1};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(freep)
		char *own = cgroup_own(slice_str(cases[i].membership), NULL,
				       &table);

		assert_string_equal(own, cases[i].folder);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_keepers_child_counts_as_its_parent),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
