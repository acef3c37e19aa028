/* What the server's database must do: in SQLite, or with a URL in PostgreSQL.
 */
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "contract/postgres.h"
#include "store/admin.h"
#include "store/sandboxes.h"
#include "store/sessions.h"
#include "store/snapshots.h"
#include "support/scratch.h"

#define ADDITIONS 50
#define MANY 200

static const char *url;
static char *folder;
static struct db *db, *other;
static struct arena arena;
static struct err e;

#define OK(call)                                                               \
	do {                                                                   \
		if ((call) < 0)                                                \
			fail_msg("%s", e.text);                                \
	} while (0)

static int set_up(UNUSED void **state)
{
	folder = scratch_new();
	if (url != NULL)
		empty_postgres(url);
	OK(db_open(folder, url, false, &db, &e));
	OK(db_open(folder, url, false, &other, &e));
	return 0;
}

static int tear_down(UNUSED void **state)
{
	db_freep(&db);
	db_freep(&other);
	arena_fini(&arena);
	scratch_remove(&folder);
	return 0;
}

static int64_t quota(struct db *of)
{
	struct tenant_row t;

	OK(tenant_row_get(of, "t", &t, &e));
	return t.quotas[QUOTA_VCPU];
}

/* Reads, then writes: safe only if writers take turns. */
static int add_one(struct db *to, void *result, struct err *why)
{
	struct tenant_row t;

	if (tenant_row_get(to, "t", &t, why) < 0)
		return -1;
	t.quotas[QUOTA_VCPU]++;
	return tenant_row_put(to, &t, why) < 0 ? -1 : *(const int *)result;
}

TEST(work_is_kept_whole_or_not_at_all)
{
	OK(db_transact(db, true, add_one, &(int){0}, &e));
	assert_int_equal(db_transact(db, true, add_one, &(int){-1}, &e), -1);
	assert_int_equal(db->ops->begin(db, false, &e), 0);
	assert_int_equal(db->ops->end(db, 0, &e), 0);
	assert_int_equal(quota(db), QUOTA_UNSET + 1);
	assert_int_equal(quota(other), QUOTA_UNSET + 1);
}

static void *add_many(void *to)
{
	struct err why;

	for (int i = 0; i < ADDITIONS; i++)
		if (db_transact(to, true, add_one, &(int){0}, &why) < 0)
			return to;
	return NULL;
}

TEST(writers_take_turns)
{
	pthread_t thread;
	void *failed = NULL;

	assert_int_equal(pthread_create(&thread, NULL, add_many, other), 0);
	assert_null(add_many(db));
	assert_int_equal(pthread_join(thread, &failed), 0);
	assert_null(failed);
	assert_int_equal(quota(db), QUOTA_UNSET + 2 * ADDITIONS);
}

static int read_twice(struct db *from, UNUSED void *arg, struct err *why)
{
	int64_t first = quota(from);

	if (db_transact(other, true, add_one, &(int){0}, why) < 0)
		return -1;
	assert_int_equal(quota(from), first);
	return 0;
}

TEST(a_reader_sees_one_moment_and_holds_up_nobody)
{
	OK(db_transact(db, false, read_twice, NULL, &e));
	assert_int_equal(quota(db), QUOTA_UNSET + 1);
}

static int insert_twice(struct db *to, UNUSED void *arg, struct err *why)
{
	const struct sandbox_row row = {"sbx_a", "t"};

	if (sandbox_row_insert(to, &row, why) < 0)
		return -1;
	return sandbox_row_insert(to, &row, why);
}

TEST(a_failed_statement_leaves_it_usable)
{
	struct sandbox_row *row = NULL;

	assert_int_equal(db_transact(db, true, insert_twice, NULL, &e), -1);
	assert_int_equal(e.code, ERR_FAILED);
	OK(sandbox_row_get(db, "sbx_a", &arena, &row, &e));
	assert_null(row);
	OK(db_transact(db, true, add_one, &(int){0}, &e));
}

/* `arg` is what to do after the statement that fails, whatever that returns. */
static int carry_on(struct db *to, void *arg, struct err *why)
{
	const char *then = arg;
	struct sandbox_row *row = NULL;
	struct err ignored;

	if (add_one(to, &(int){0}, why) < 0 ||
	    sandbox_row_insert(to, &(struct sandbox_row){"sbx_a", "t"}, why) <
		    0)
		return -1;
	if (strchr(then, 'r') != NULL &&
	    sandbox_row_get(to, "sbx_a", &arena, &row, &ignored) == 0)
		fail_msg("a read hid the failure before it");
	if (strchr(then, 'w') != NULL)
		return sandbox_row_delete(to, "sbx_a", why);
	return 0;
}

TEST(a_failure_that_shows_late_is_not_committed)
{
	static char thens[][3] = {"", "r", "w", "rw"};

	OK(sandbox_row_insert(db, &(struct sandbox_row){"sbx_a", "t"}, &e));
	for (size_t i = 0; i < ARRAY_LEN(thens); i++) {
		assert_int_equal(db_transact(db, true, carry_on, thens[i], &e),
				 -1);
		assert_int_equal(e.code, ERR_FAILED);
		assert_int_equal(quota(db), QUOTA_UNSET);
	}
}

static int insert_many(struct db *to, UNUSED void *arg, struct err *why)
{
	for (size_t i = 0; i < MANY; i++) {
		char id[16], *env = arena_alloc(&arena, 1, i * i + 1);

		snprintf(id, sizeof(id), "sbx_%zu", i);
		memset(env, 'x', i * i);
		if (sandbox_row_insert(
			    to, &(struct sandbox_row){id, "t", .env = env},
			    why) < 0)
			return -1;
	}
	return 0;
}

TEST(a_long_run_of_changes_is_kept_whole)
{
	struct sandbox_usage usage;

	OK(db_transact(db, true, insert_many, NULL, &e));
	OK(sandbox_usage(other, "t", &usage, &e));
	assert_int_equal(usage.count, MANY);
}

TEST(values_come_back_as_they_were)
{
	const struct sandbox_row put = {
		"sbx_a",
		"t",
		.name = "x'); DROP TABLE sandboxes; -- $1 \\ \xc3\xa9",
		.caveats = "",
		.failure = "cut \xc3",
		.memory_mib = INT32_MAX + INT64_C(1),
		.created_at = INT64_MAX,
		.updated_at = INT64_MIN,
	};
	struct sandbox_row *got = NULL;

	OK(sandbox_row_insert(db, &put, &e));
	OK(sandbox_row_get(other, "sbx_a", &arena, &got, &e));
	assert_string_equal(got->name, put.name);
	assert_string_equal(got->caveats, "");
	assert_true(slice_starts(slice_str(got->failure), S("cut ")));
	assert_null(got->key_id);
	assert_int_equal(got->memory_mib, put.memory_mib);
	assert_int_equal(got->created_at, INT64_MAX);
	assert_int_equal(got->updated_at, INT64_MIN);
}

TEST(text_sorts_by_its_bytes)
{
	static const char *const names[] = {"B", "a", "a-z", "a_b", "ab"};
	struct profile_row *row = NULL;

	for (size_t i = ARRAY_LEN(names); i-- > 0;)
		OK(profile_row_put(
			db,
			&(struct profile_row){"t", names[i], false, "[]", "[]"},
			&e));
	OK(profile_row_list(db, "t", "", 10, &arena, &row, &e));
	for (size_t i = 0; i < ARRAY_LEN(names); i++, row = row->next)
		assert_string_equal(row->name, names[i]);
	assert_int_equal(profile_row_delete(db, "t", "a", &e), 1);
	assert_int_equal(profile_row_delete(db, "t", "a", &e), 0);
}

TEST(serials_rise_and_rows_go_with_their_sandbox)
{
	const struct session_filter all = {"sbx_a", -1, INT64_MAX, 10};
	struct session_row *row = NULL;

	OK(sandbox_row_insert(db, &(struct sandbox_row){"sbx_a", "t"}, &e));
	for (const char *const *id = (const char *[]){"z", "y", NULL};
	     *id != NULL; id++)
		OK(session_row_insert(db,
				      &(struct session_row){0, *id, "sbx_a",
							    .token_hash = *id},
				      &e));
	OK(session_row_list(db, &all, &arena, &row, &e));
	assert_string_equal(row->id, "y");
	assert_true(row->serial > row->next->serial);
	OK(sandbox_row_delete(db, "sbx_a", &e));
	OK(session_row_list(db, &all, &arena, &row, &e));
	assert_null(row);
}

TEST(snapshots_are_filtered_by_tier)
{
	struct snapshot_filter only = {"t", .tiers = 1U << TIER_KEPT,
				       .most = 9};
	struct snapshot_row *row = NULL;

	OK(snapshot_row_insert(db,
			       &(struct snapshot_row){"snap_a", "t",
						      .tier = TIER_KEPT,
						      .listed = true},
			       &e));
	OK(snapshot_row_insert(
		db, &(struct snapshot_row){"snap_b", "t", .listed = true}, &e));
	OK(snapshot_row_list(db, &only, &arena, &row, &e));
	assert_string_equal(row->id, "snap_a");
	assert_null(row->next);
}

TEST(its_clock_is_in_milliseconds)
{
	int64_t before = time(NULL), now = 0;

	OK(db_now(db, &now, &e));
	assert_in_range(now / 1000, before - 1, time(NULL) + 1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(work_is_kept_whole_or_not_at_all),
		CASE(writers_take_turns),
		CASE(a_reader_sees_one_moment_and_holds_up_nobody),
		CASE(a_failed_statement_leaves_it_usable),
		CASE(a_failure_that_shows_late_is_not_committed),
		CASE(a_long_run_of_changes_is_kept_whole),
		CASE(values_come_back_as_they_were),
		CASE(text_sorts_by_its_bytes),
		CASE(serials_rise_and_rows_go_with_their_sandbox),
		CASE(snapshots_are_filtered_by_tier),
		CASE(its_clock_is_in_milliseconds),
	};

	url = argc > 1 ? argv[1] : NULL;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
