/* The calls, with the real program and vault behind them. */
#include "sandbox/snapshot.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "unit/snapshot/captures.h"

static struct vault_access who;
static struct loop *loop;
static struct snapshot_call *call;
static struct snapshot_info info;
static int capture, result;

static int set_up(void **state)
{
	if (enter_scratch(state) != 0)
		return -1;
	who = (struct vault_access){scratch, NULL, "t"};
	loop = loop_new();
	capture = empty_folder("capture");
	scribble(capture, "memory", 0, MIB, 1);
	return 0;
}

static int tear_down(void **state)
{
	loop_free(loop);
	closep(&capture);
	return leave_scratch(state);
}

#define call_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void on_done(UNUSED void *owner, const struct snapshot_info *got,
		    const struct err *why)
{
	snapshot_call_free(TAKE(call));
	result = why != NULL ? -1 : 0;
	if (why != NULL)
		e = *why;
	else
		info = *got;
	loop_stop(loop);
}

static int await(struct snapshot_call *started)
{
	call = started;
	loop_run(loop);
	assert_null(call);
	return result;
}

static int save(const char *id, const char *parent)
{
	return await(
		snapshot_save(loop, &who, id, parent, capture, on_done, NULL));
}

static void on_listed(void *arg, const char *id, uint64_t saved_at_ms)
{
	assert_true(saved_at_ms > 0);
	buf_str(arg, id);
}

TEST(a_snapshot_is_saved_loaded_listed_and_collected)
{
	AUTO(closep) int out = empty_folder("out");
	AUTO(buf_fini) struct buf ids = buf_new(KIB);
	struct snapshot_collected collected;
	struct snapshot_info again;

	assert_ok(save("a", NULL));
	scribble(capture, "memory", 0, PAGE, 2);
	assert_ok(save("b", "a"));
	assert_int_equal(info.size_bytes, MIB);
	assert_in_range(info.stored_bytes, PAGE, 2 * PAGE);
	assert_ok(snapshot_stat(&who, "b", &again, &e));
	assert_int_equal(again.size_bytes, info.size_bytes);
	assert_int_equal(again.stored_bytes, info.stored_bytes);
	assert_false(info.was_whole);
	assert_ok(save("b", NULL));
	assert_true(info.was_whole);

	assert_ok(snapshot_remove(&who, "a", &e));
	assert_ok(snapshot_collect(&who, true, &collected, &e));
	assert_in_range(collected.freed_bytes, PAGE, 2 * PAGE);
	assert_ok(snapshot_list(&who, on_listed, &ids, &e));
	assert_slice(buf_slice(&ids), "b");
	assert_fails(snapshot_load_wait(&who, "a", NULL, out, &e),
		     ERR_NOT_FOUND, "no such snapshot");
	assert_ok(await(
		snapshot_load(loop, &who, "b", NULL, out, on_done, NULL)));
	assert_same_files(capture, out);
}

TEST(each_tenant_has_its_own_key)
{
	AUTO(buf_fini) struct buf keys = buf_new(KIB);
	const size_t len = VAULT_SNAPSHOT_KEY_LEN;

	assert_ok(vault_wait(&who, VAULT_SNAPSHOT_KEY, S(""), &keys, &e));
	who.tenant = "u";
	assert_ok(vault_wait(&who, VAULT_SNAPSHOT_KEY, S(""), &keys, &e));
	assert_int_equal(buf_len(&keys), 2 * len);
	assert_memory_not_equal(keys.mem, keys.mem + len, len);
}

TEST(a_missing_key_is_not_taken_for_a_missing_snapshot)
{
	assert_ok(save("a", NULL));
	assert_int_equal(unlink("vault/master.key"), 0);
	assert_fails(snapshot_stat(&who, "a", &info, &e), ERR_FAILED,
		     "master key");
}

TEST(a_write_that_finds_no_room_says_so_and_leaves_nothing)
{
	AUTO(closep) int out = empty_folder("out");
	struct rlimit usual;

	assert_ok(save("a", NULL));
	scribble(capture, "memory", 0, MIB, 2);
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){MIB / 2, usual.rlim_max});
	int saved = save("b", "a");
	struct err why = e;
	int loaded = snapshot_load_wait(&who, "a", NULL, out, &e);
	setrlimit(RLIMIT_FSIZE, &usual);

	assert_fails(loaded, ERR_LIMIT, "the disk is full");
	e = why;
	assert_fails(saved, ERR_LIMIT, "the disk is full");
	assert_int_equal(count_files(out, "."), 0);
	assert_int_equal(count_files(AT_FDCWD, "snapshots/t/parts"), 0);
}

/* Starts a save that waits for good, and says so once it has got that far. */
NORETURN static void be_the_caller(int ready)
{
	call = snapshot_save(loop, &who, "b", NULL, capture, on_done, NULL);
	while (!exists(AT_FDCWD, "snapshots/t/parts"))
		usleep(1000);
	_exit(write(ready, "", 1) != 1);
}

TEST(the_program_dies_with_its_caller)
{
	int ends[2], status = 0;
	char byte = 0;

	assert_ok(save("a", NULL));
	AUTO(closep) int lock = open("snapshots/t/lock", O_RDWR | O_CLOEXEC);
	assert_int_equal(
		fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}),
		0);
	assert_int_equal(rmdir("snapshots/t/parts") | pipe2(ends, O_CLOEXEC),
			 0);
	assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), 0);
	if (fork() == 0)
		be_the_caller(ends[1]);
	assert_int_equal(read(ends[0], &byte, 1), 1);
	while (!WIFSIGNALED(status))
		assert_true(wait(&status) > 0);
	assert_int_equal(WTERMSIG(status), SIGKILL);
	close(ends[0]);
	close(ends[1]);
}

/* We run from BUILD/tests/unit, and look for helpers in ../libexec/airlock. */
static int find_programs(UNUSED void **state)
{
	AUTO(freep) char *self = realpath("/proc/self/exe", NULL);

	if (chdir(dirname(dirname(self))) < 0)
		return -1;
	mkdir("libexec", 0755);
	return symlink("../..", "libexec/airlock") < 0 && errno != EEXIST;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		call_test(a_snapshot_is_saved_loaded_listed_and_collected),
		call_test(each_tenant_has_its_own_key),
		call_test(a_missing_key_is_not_taken_for_a_missing_snapshot),
		call_test(
			a_write_that_finds_no_room_says_so_and_leaves_nothing),
		call_test(the_program_dies_with_its_caller),
	};

	return cmocka_run_group_tests(tests, find_programs, NULL);
}
