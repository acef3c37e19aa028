#include "base/home.h"
#include "unit/in_scratch.h"

static mode_t mode_of(const char *path)
{
	struct stat st;

	assert_return_code(stat(path, &st), 0);
	return st.st_mode & ACCESSPERMS;
}

static void assert_home_is(const char *name)
{
	AUTO(home_close) struct home home = {.fd = -1};
	struct err e;

	assert_return_code(home_open(&home, &e), 0);
	assert_string_equal(home.path, in_scratch(name));
	assert_int_equal(mode_of(name), 0700);
}

static void assert_refused(const char *path, const char *cause)
{
	struct home home;
	struct err e;

	assert_int_equal(home_open_at(path, &home, &e), -1);
	assert_int_equal(home.fd, -1);
	assert_contains(e.text, path);
	assert_contains(e.text, cause);
}

TEST(each_variable_outranks_the_last)
{
	struct home home;
	struct err e;

	assert_int_equal(home_open(&home, &e), -1);
	assert_contains(e.text, "set AIRLOCK_HOME");
	setenv("HOME", in_scratch("me"), 1);
	setenv("XDG_STATE_HOME", "relative", 1);
	setenv("AIRLOCK_HOME", "", 1);
	assert_home_is("me/.local/state/airlock");
	setenv("XDG_STATE_HOME", in_scratch("state"), 1);
	assert_home_is("state/airlock");
	setenv("AIRLOCK_HOME", "a//b/", 1);
	assert_home_is("a/b");
}

TEST(a_link_is_resolved_and_the_folder_made_private)
{
	assert_return_code(mkdir("real", 0755), 0);
	assert_return_code(symlink("real", "link"), 0);
	setenv("AIRLOCK_HOME", "link", 1);
	assert_home_is("real");
}

TEST(a_shared_folder_is_refused_and_left_alone)
{
	assert_return_code(mkdir("shared", 0700), 0);
	assert_return_code(chmod("shared", 01777), 0);
	assert_refused("shared", "anyone can write");
	assert_int_equal(mode_of("shared"), 0777);
}

TEST(another_users_folder_is_refused)
{
	assert_return_code(mkdir("theirs", 0700), 0);
	if (chown("theirs", geteuid() + 1, (gid_t)-1) < 0) {
		print_message("giving a folder away needs root\n");
		skip();
	}
	assert_refused("theirs", "belongs to user");
}

TEST(a_file_is_refused)
{
	put_file(AT_FDCWD, "file", S(""));
	assert_refused("file", "Not a directory");
}

TEST(a_subfolder_is_never_a_link)
{
	struct err e;
	AUTO(closep) int made = home_subfolder(AT_FDCWD, "made", &e);

	assert_return_code(made, 0);
	assert_int_equal(mode_of("made"), 0700);
	assert_return_code(symlink("made", "link"), 0);
	assert_int_equal(home_subfolder(AT_FDCWD, "link", &e), -1);
}

TEST(sockets_work_under_a_long_path)
{
	AUTO(freep) char *path = xasprintf("%0200d/%0200d", 1, 2);
	AUTO(home_close) struct home home = {.fd = -1};
	struct err e;

	assert_return_code(home_open_at(path, &home, &e), 0);
	/* The second round finds the first one's socket, stale. */
	for (int round = 0; round < 2; round++) {
		assert_int_equal(home_connect(home.fd, "s", &e), -1);
		assert_int_equal(e.code, ERR_UNAVAILABLE);

		AUTO(closep) int listener = home_listen(home.fd, "s", &e);
		AUTO(closep) int client = home_connect(home.fd, "s", &e);
		assert_return_code(listener, 0);
		assert_return_code(client, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(each_variable_outranks_the_last),
		scratch_test(a_link_is_resolved_and_the_folder_made_private),
		scratch_test(a_shared_folder_is_refused_and_left_alone),
		scratch_test(another_users_folder_is_refused),
		scratch_test(a_file_is_refused),
		scratch_test(a_subfolder_is_never_a_link),
		scratch_test(sockets_work_under_a_long_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
