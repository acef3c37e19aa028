/*
 * What blobs must do: in a folder; or with the arguments BLOBS [DATABASE
 * [many]], in an empty bucket.
 */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/home.h"
#include "storage/blob_s3.h"
#include "store/pg.h"
#include "support/scratch.h"
#include "unit/unit.h"

#define OVER_A_PAGE 1003

static struct stores stores;
static bool has_time;
static char *folder, tenant[16];
static struct home home;
static struct blobs *ours, *theirs;
static struct buf got;
static struct err e;

#define OK(call)                                                               \
	do {                                                                   \
		if ((call) < 0)                                                \
			fail_msg("%s", e.text);                                \
	} while (0)

static struct blobs *open_for(const char *name)
{
	struct blobs *b = NULL;

	OK(stores.blobs[0] != '\0'
		   ? blobs_open_s3(home.fd, &stores, name, &b, &e)
		   : blobs_open_folder(home.fd, name, &b, &e));
	return b;
}

static int set_up(UNUSED void **state)
{
	static int count;

	snprintf(tenant, sizeof(tenant), "t%d", count++);
	folder = scratch_new();
	OK(home_open_at(folder, &home, &e));
	ours = open_for(tenant);
	theirs = open_for(tenant);
	got = buf_new(16 * MIB);
	return 0;
}

static int tear_down(UNUSED void **state)
{
	blobs_freep(&ours);
	blobs_freep(&theirs);
	buf_fini(&got);
	home_close(&home);
	scratch_remove(&folder);
	return 0;
}

static int put(const char *name, struct slice content)
{
	return ours->ops->put(ours, BLOB_CHUNKS, name, content, &e);
}

static int get(struct blobs *b, enum blob_area area, const char *name,
	       size_t most)
{
	buf_clear(&got);
	return b->ops->get(b, area, name, most, &got, &e);
}

static int hold(struct blobs *b, const char *name, enum blob_hold how)
{
	return b->ops->hold(b, BLOB_CHUNKS, name, how, &e);
}

static bool is_free(const char *name)
{
	if (hold(theirs, name, BLOB_TRY_OWN) < 0) {
		assert_int_equal(e.code, ERR_UNAVAILABLE);
		return false;
	}
	OK(hold(theirs, name, BLOB_RELEASE));
	return true;
}

TEST(what_is_put_is_got_whole_or_in_part)
{
	size_t len = 5 * MIB + 1;
	AUTO(freep) uint8_t *bytes = xmalloc(len);

	arc4random_buf(bytes, len);
	OK(put("a", S("old")));
	OK(put("a", slice_of(bytes, len)));
	OK(ours->ops->sync(ours, BLOB_CHUNKS, &e));
	OK(get(theirs, BLOB_CHUNKS, "a", got.cap));
	assert_true(slice_eq(buf_slice(&got), slice_of(bytes, len)));
	OK(get(theirs, BLOB_CHUNKS, "a", 11));
	assert_true(slice_eq(buf_slice(&got), slice_of(bytes, 11)));
	OK(put("a", S("")));
	OK(get(theirs, BLOB_CHUNKS, "a", 11));
	assert_int_equal(buf_len(&got), 0);
}

TEST(what_is_removed_is_not_found)
{
	OK(put("a", S("x")));
	for (int twice = 0; twice < 2; twice++)
		OK(theirs->ops->remove(theirs, BLOB_CHUNKS, "a", &e));
	assert_int_equal(get(ours, BLOB_CHUNKS, "a", 1), -1);
	assert_int_equal(e.code, ERR_NOT_FOUND);
}

static int tick_off(void *seen, const struct blob_listed *b,
		    UNUSED struct err *why)
{
	uint64_t n = 0, now = (uint64_t)time(NULL);

	assert_true(slice_to_u64(slice_str(b->name), OVER_A_PAGE - 1, &n));
	assert_int_equal(b->size, strlen(b->name));
	assert_in_range(b->written_ns / 1000000000, now - 3600, now + 1);
	((bool *)seen)[n] = true;
	return 0;
}

static int refuse(UNUSED void *arg, UNUSED const struct blob_listed *b,
		  struct err *why)
{
	return err_set(why, ERR_DENIED, "enough");
}

TEST(a_list_has_them_all)
{
	int count = has_time ? OVER_A_PAGE : 3;
	bool seen[OVER_A_PAGE] = {0};
	char name[16];

	for (int i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "%d", i);
		OK(put(name, slice_str(name)));
	}
	OK(theirs->ops->list(theirs, BLOB_CHUNKS, tick_off, seen, &e));
	assert_null(memchr(seen, false, (size_t)count));
	assert_int_equal(ours->ops->list(ours, BLOB_CHUNKS, refuse, NULL, &e),
			 -1);
	assert_int_equal(e.code, ERR_DENIED);
}

TEST(tenants_and_areas_share_nothing)
{
	AUTO(freep) char *longer = xasprintf("%sx", tenant);
	AUTO(blobs_freep) struct blobs *stranger = open_for(longer);

	OK(stranger->ops->put(stranger, BLOB_MANIFESTS, "a", S("x"), &e));
	OK(put("a", S("x")));
	assert_int_equal(get(stranger, BLOB_CHUNKS, "a", 1), -1);
	assert_int_equal(get(ours, BLOB_MANIFESTS, "a", 1), -1);
	OK(ours->ops->list(ours, BLOB_MANIFESTS, refuse, NULL, &e));
	OK(hold(stranger, "a", BLOB_OWN));
	OK(ours->ops->hold(ours, BLOB_MANIFESTS, "a", BLOB_OWN, &e));
	assert_true(is_free("a"));
}

TEST(a_hold_keeps_out_an_owner_until_it_ends)
{
	uint64_t freed = 0;

	OK(hold(ours, "a", BLOB_SHARE));
	OK(hold(ours, "a", BLOB_SHARE));
	OK(hold(ours, "b", BLOB_OWN));
	OK(hold(ours, "c", BLOB_TRY_OWN));
	OK(hold(theirs, "a", BLOB_SHARE));
	OK(theirs->ops->tidy(theirs, &freed, &e));
	assert_false(is_free("a") || is_free("b") || is_free("c"));
	assert_true(is_free("d"));
	OK(hold(ours, "a", BLOB_RELEASE));
	assert_true(is_free("a"));
	assert_false(is_free("b"));
	ours->ops->release_all(ours);
	assert_true(is_free("b") && is_free("c"));
	OK(hold(ours, "b", BLOB_OWN));
	blobs_freep(&ours);
	OK(hold(theirs, "b", BLOB_OWN));
}

static atomic_bool released;

static void *share(UNUSED void *arg)
{
	struct err why;
	int result =
		theirs->ops->hold(theirs, BLOB_CHUNKS, "a", BLOB_SHARE, &why);

	return result == 0 && released ? theirs : NULL;
}

TEST(a_sharer_waits_for_the_owner)
{
	pthread_t thread;
	void *waited = NULL;

	assert_true(is_free("a"));
	OK(hold(ours, "a", BLOB_OWN));
	assert_int_equal(pthread_create(&thread, NULL, share, NULL), 0);
	usleep(200000);
	released = true;
	ours->ops->release_all(ours);
	assert_int_equal(pthread_join(thread, &waited), 0);
	assert_non_null(waited);
}

TEST(a_hold_ends_with_its_holder)
{
	int status = 0;
	pid_t pid = fork();

	if (pid == 0 && hold(open_for(tenant), "a", BLOB_OWN) == 0)
		raise(SIGKILL);
	if (pid == 0)
		_exit(1);
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(WIFSIGNALED(status));
	OK(hold(theirs, "a", BLOB_OWN));
}

TEST(who_has_lost_a_hold_changes_nothing)
{
	if (stores.database[0] == '\0')
		skip(); /* a lock on a file cannot be lost */

	AUTO(pg_freep) struct pg *pg = pg_new(stores.database);
	OK(put("a", S("old")));
	OK(hold(ours, "a", BLOB_OWN));
	OK(pg_script(
		pg,
		"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
		" WHERE usename = user AND datname = current_database()"
		" AND pid <> pg_backend_pid()",
		&e));
	assert_int_equal(put("a", S("new")), -1);
	assert_int_equal(ours->ops->remove(ours, BLOB_CHUNKS, "a", &e), -1);
	assert_int_equal(ours->ops->sync(ours, BLOB_CHUNKS, &e), -1);
	assert_int_equal(hold(ours, "b", BLOB_TRY_OWN), -1);
	assert_int_equal(e.code, ERR_FAILED);
	OK(get(theirs, BLOB_CHUNKS, "a", 9));
	assert_slice(buf_slice(&got), "old");
	ours->ops->release_all(ours);
	OK(hold(ours, "a", BLOB_TRY_OWN));
	OK(put("a", S("new")));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(what_is_put_is_got_whole_or_in_part),
		CASE(what_is_removed_is_not_found),
		CASE(a_list_has_them_all),
		CASE(tenants_and_areas_share_nothing),
		CASE(a_hold_keeps_out_an_owner_until_it_ends),
		CASE(a_sharer_waits_for_the_owner),
		CASE(a_hold_ends_with_its_holder),
		CASE(who_has_lost_a_hold_changes_nothing),
	};

	snprintf(stores.blobs, STORES_URL_SIZE, "%s", argc > 1 ? argv[1] : "");
	snprintf(stores.database, STORES_URL_SIZE, "%s",
		 argc > 2 ? argv[2] : "");
	has_time = argc > 3;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
