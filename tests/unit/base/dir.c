#include "base/dir.h"

#include <sys/resource.h>

#include "unit/in_scratch.h"

TEST(removes_what_is_deeper_than_any_path_or_table_of_descriptors)
{
	AUTO(closep) int at = open(".", DIR_OPEN);
	struct rlimit before;

	for (int depth = 0; depth < 300; depth++) {
		AUTO(closep) int above = TAKE_FD(at);

		assert_int_equal(mkdirat(above, "a-rather-long-name", 0700), 0);
		at = openat(above, "a-rather-long-name", DIR_OPEN);
		put_file(at, "file", S(""));
		if (depth > 0)
			assert_int_equal(fchmod(above, 0), 0);
	}
	assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
	assert_int_equal(
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, before.rlim_max}),
		0);
	assert_int_equal(dir_remove(AT_FDCWD, "a-rather-long-name"), 0);
	assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);

	AUTO(closedirp) DIR *list = dir_list(AT_FDCWD, ".");
	assert_non_null(list);
	assert_null(dir_next(list));
}

TEST(follows_no_link)
{
	assert_int_equal(mkdir("kept", 0755) | mkdir("doomed", 0755), 0);
	put_file(AT_FDCWD, "kept/file", S(""));
	assert_int_equal(symlink("../kept", "doomed/link"), 0);
	assert_int_equal(symlink("kept", "link"), 0);
	assert_null(dir_list(AT_FDCWD, "link"));
	assert_int_equal(dir_remove(AT_FDCWD, "doomed"), 0);
	assert_int_equal(dir_remove(AT_FDCWD, "link"), 0);
	assert_int_equal(dir_remove(AT_FDCWD, "absent"), 0);
	assert_true(exists(AT_FDCWD, "kept/file"));
	assert_false(exists(AT_FDCWD, "doomed") || exists(AT_FDCWD, "link"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(
			removes_what_is_deeper_than_any_path_or_table_of_descriptors),
		scratch_test(follows_no_link),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
