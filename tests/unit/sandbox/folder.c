#include "sandbox/folder.h"

#include "unit/in_scratch.h"

#define HOME AT_FDCWD

static unsigned cleaned;

static struct folder create(void)
{
	struct folder f;
	struct err e;

	if (folder_create(HOME, &f, &e) < 0)
		fail_msg("%s", e.text);
	return f;
}

static bool is_on(const char *shelf, const char *id)
{
	AUTO(freep) char *path = xasprintf("%s/%s", shelf, id);

	return exists(HOME, path);
}

static void add_ended(const char *id, time_t when)
{
	AUTO(freep) char *path = xasprintf("ended/%s", id);
	AUTO(freep) char *log = xasprintf("%s/audit.jsonl", path);

	mkdir("ended", 0700);
	assert_return_code(mkdir(path, 0700), 0);
	put_file(HOME, log, S(""));
	utimensat(HOME, path, (struct timespec[]){{when}, {when}}, 0);
}

static void assert_finds(const char *name, const char *id)
{
	AUTO(folder_close) struct folder f = {.fd = -1};
	struct err e;

	if (folder_find(HOME, name, &f, &e) < 0)
		fail_msg("%s", e.text);
	assert_string_equal(f.id, id);
}

static void assert_not_found(const char *name, const char *cause)
{
	struct folder f;
	struct err e;

	assert_int_equal(folder_find(HOME, name, &f, &e), -1);
	assert_contains(e.text, cause);
}

TEST(latest_is_the_last_to_start_whether_live_or_ended)
{
	assert_not_found("latest", "no sandbox has run yet");

	struct folder first = create(), second = create();
	assert_finds("latest", second.id);
	folder_retire(HOME, &second);
	folder_retire(HOME, &first);
	assert_finds("latest", second.id);
	assert_finds(first.id, first.id);
}

TEST(a_name_is_a_unique_prefix_and_never_a_path)
{
	add_ended("abc0000000000000", 1);
	add_ended("abd0000000000000", 2);
	add_ended("notes", 3);
	assert_finds("abd", "abd0000000000000");
	assert_not_found("ab", "give more of the id");
	assert_not_found("", "there is no sandbox");
	assert_not_found("notes", "there is no sandbox");
	assert_not_found("../ended/abc0000000000000", "there is no sandbox");
	assert_return_code(symlink("../ended", "latest"), 0);
	assert_not_found("latest", "no sandbox has run yet");
}

TEST(retiring_keeps_only_the_log_and_follows_no_link)
{
	struct folder f = create();
	AUTO(closep) int kept = openat(f.fd, ".", O_PATH);

	assert_return_code(mkdir("outside", 0700), 0);
	put_file(HOME, "outside/file", S(""));
	put_file(f.fd, "audit.jsonl", S(""));
	assert_return_code(mkdirat(f.fd, "work", 0700), 0);
	assert_return_code(symlinkat(in_scratch("outside"), f.fd, "work/link"),
			   0);
	folder_retire(HOME, &f);
	assert_true(is_on("ended", f.id) && !is_on("live", f.id));
	assert_true(exists(kept, "audit.jsonl"));
	assert_false(exists(kept, "work"));
	assert_true(exists(HOME, "outside/file"));
}

static bool clean_up_at_second_try(UNUSED const struct folder *dead)
{
	return ++cleaned > 1;
}

TEST(a_sweep_takes_only_the_dead_and_only_once_they_are_clean)
{
	AUTO(folder_close) struct folder live = create();
	struct folder dead = create();

	put_file(dead.fd, "audit.jsonl", S(""));
	folder_close(&dead);
	folder_sweep(HOME, clean_up_at_second_try);
	assert_true(is_on("live", dead.id));
	folder_sweep(HOME, clean_up_at_second_try);
	assert_true(is_on("ended", dead.id));
	assert_true(is_on("live", live.id));
	assert_int_equal(cleaned, 2);

	struct folder unused = create();
	folder_close(&unused);
	folder_sweep(HOME, clean_up_at_second_try);
	assert_false(is_on("live", unused.id) || is_on("ended", unused.id));
}

TEST(pruning_keeps_the_newest_and_whatever_is_not_ours)
{
	AUTO(folder_close) struct folder live = create();

	add_ended("1111111111111111", 30);
	add_ended("2222222222222222", 10);
	add_ended("3333333333333333", 20);
	add_ended("notes", 1);
	folder_prune(HOME, 2);
	assert_true(is_on("ended", "1111111111111111"));
	assert_false(is_on("ended", "2222222222222222"));
	assert_true(is_on("ended", "3333333333333333"));
	assert_true(is_on("ended", "notes") && is_on("live", live.id));
}

static struct folder retire_for(const char *tenant, bool pinned, time_t when)
{
	struct folder f = create();
	AUTO(closep) int dir = openat(f.fd, ".", O_RDONLY);
	struct err e;

	assert_return_code(folder_mark(&f, tenant, pinned, &e), 0);
	folder_retire(HOME, &f);
	futimens(dir, (struct timespec[]){{when}, {when}});
	return f;
}

TEST(pruning_spares_the_pinned_and_counts_each_tenant_apart)
{
	struct folder pinned = retire_for("busy", true, 1);
	struct folder quiet = retire_for("quiet", false, 2);
	struct folder local = retire_for(NULL, false, 3);
	struct folder older = retire_for("busy", false, 4);
	struct folder newer = retire_for("busy", false, 5);

	folder_prune(HOME, 1);
	assert_true(is_on("ended", pinned.id) && is_on("ended", newer.id));
	assert_true(is_on("ended", quiet.id) && is_on("ended", local.id));
	assert_false(is_on("ended", older.id));
	folder_unpin(HOME, pinned.id);
	folder_prune(HOME, 0);
	assert_false(is_on("ended", pinned.id));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(latest_is_the_last_to_start_whether_live_or_ended),
		scratch_test(a_name_is_a_unique_prefix_and_never_a_path),
		scratch_test(retiring_keeps_only_the_log_and_follows_no_link),
		scratch_test(
			a_sweep_takes_only_the_dead_and_only_once_they_are_clean),
		scratch_test(pruning_keeps_the_newest_and_whatever_is_not_ours),
		scratch_test(
			pruning_spares_the_pinned_and_counts_each_tenant_apart),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
