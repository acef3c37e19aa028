#include "server/lasting/snapshots.h"
#include "server/lasting/verbs.h"
#include "unit/unit.h"

#define MINUTE INT64_C(60000)
#define WEEK_MINUTES (7 * 24 * 60)

TEST(a_week_of_minutes_thins_to_about_ninety)
{
	static int64_t kept[WEEK_MINUTES];
	const int64_t first = 29000000 * MINUTE + 12345;
	int64_t now = first;
	size_t count = 0, last_hour = 0, last_day = 0;

	for (int i = 0; i < WEEK_MINUTES; i++) {
		size_t left = 1;

		now = kept[count++] = first + i * MINUTE;
		for (size_t k = 1; k < count; k++)
			if (snapshots_survives(kept[k], kept[k - 1], now))
				kept[left++] = kept[k];
		count = left;
	}
	for (size_t k = 0; k < count; k++) {
		last_hour += now - kept[k] < 60 * MINUTE;
		last_day += now - kept[k] < MINUTE * 24 * 60;
		assert_true(k == 0 ||
			    kept[k] - kept[k - 1] <= MINUTE * 24 * 60);
	}
	assert_int_equal(last_hour, 60);
	assert_int_equal(last_day, 60 + 23);
	assert_in_range(count - last_day, 6, 7);
}

TEST(queued_operations_give_an_aim_and_the_first_a_passing_state)
{
	static const struct {
		enum sandbox_state from;
		enum operation_kind first, second;
		enum sandbox_state aim;
		const char *shown;
	} cases[] = {
		{SANDBOX_CREATING, OPERATION_CREATE, OPERATION_PAUSE,
		 SANDBOX_PAUSED, "creating"},
		{SANDBOX_RUNNING, OPERATION_CHECKPOINT, OPERATION_UPDATE,
		 SANDBOX_RUNNING, "running"},
		{SANDBOX_RUNNING, OPERATION_SUSPEND, OPERATION_WAKE,
		 SANDBOX_RUNNING, "suspending"},
		{SANDBOX_RUNNING, OPERATION_WAKE, OPERATION_PAUSE,
		 SANDBOX_PAUSED, "pausing"},
		{SANDBOX_RUNNING, OPERATION_STOP, OPERATION_WAKE,
		 SANDBOX_STOPPED, "stopping"},
		{SANDBOX_PAUSED, OPERATION_WAKE, OPERATION_KILL,
		 SANDBOX_STOPPED, "resuming"},
		{SANDBOX_SUSPENDED, OPERATION_PAUSE, OPERATION_WAKE,
		 SANDBOX_RUNNING, "restoring"},
		{SANDBOX_FAILED, OPERATION_KILL, OPERATION_WAKE, SANDBOX_FAILED,
		 "failed"},
		{SANDBOX_FAILED, OPERATION_START, OPERATION_FORK,
		 SANDBOX_RUNNING, "starting"},
		{SANDBOX_DELETING, OPERATION_START, OPERATION_KILL,
		 SANDBOX_DELETING, "deleting"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct sandbox_row row = {.state = cases[i].from,
					  .aim = cases[i].from};

		verb_apply(&row,
			   &(struct operation_row){.kind = cases[i].first});
		verb_apply(&row,
			   &(struct operation_row){.kind = cases[i].second});
		assert_int_equal(row.aim, cases[i].aim);
		assert_string_equal(sandbox_row_state_name(&row),
				    cases[i].shown);
	}
}

TEST(what_is_due_depends_on_the_aim)
{
	static const struct {
		struct sandbox_row row;
		int64_t at;
		enum operation_kind kind;
	} cases[] = {
		{{.aim = SANDBOX_RUNNING, .used_at = 100, .idle_sleep_ms = 5},
		 105,
		 OPERATION_PAUSE},
		{{.aim = SANDBOX_PAUSED, .idle_sleep_ms = 5}},
		{{.aim = SANDBOX_PAUSED,
		  .saves_memory = true,
		  .idle_sleep_ms = 5},
		 5,
		 OPERATION_SUSPEND},
		{{.aim = SANDBOX_PAUSED,
		  .idle_pause_ms = 5,
		  .idle_suspend_ms = 9},
		 9,
		 OPERATION_SUSPEND},
		{{.aim = SANDBOX_SUSPENDED,
		  .idle_suspend_ms = 5,
		  .expires_at = 9},
		 9,
		 OPERATION_DELETE},
		{{.aim = SANDBOX_RUNNING, .deadline_at = 5, .idle_pause_ms = 9},
		 5,
		 OPERATION_DELETE},
		{{.aim = SANDBOX_PAUSED, .deadline_at = 5, .checkpoint_at = 3}},
		{{.aim = SANDBOX_RUNNING,
		  .deadline_at = 5,
		  .deadline_sleeps = true},
		 5,
		 OPERATION_PAUSE},
		{{.aim = SANDBOX_RUNNING,
		  .deadline_at = 5,
		  .deadline_sleeps = true,
		  .deadline_files_only = true},
		 5,
		 OPERATION_SUSPEND},
		{{.aim = SANDBOX_RUNNING, .deadline_at = 5, .checkpoint_at = 3},
		 3,
		 OPERATION_CHECKPOINT},
		{{.state = SANDBOX_DELETING,
		  .aim = SANDBOX_DELETING,
		  .deadline_at = 5}},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct sandbox_due due = sandbox_row_next(&cases[i].row);

		assert_int_equal(due.at, cases[i].at);
		assert_int_equal(due.kind, cases[i].kind);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_week_of_minutes_thins_to_about_ninety),
		cmocka_unit_test(
			queued_operations_give_an_aim_and_the_first_a_passing_state),
		cmocka_unit_test(what_is_due_depends_on_the_aim),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
