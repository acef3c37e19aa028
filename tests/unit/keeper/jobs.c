/* A keeper's commands, over a guest that never answers. */
#include <signal.h>
#include <sys/socket.h>

#include "base/home.h"
#include "keeper/control.h"
#include "unit/in_scratch.h"

#define jobs_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)
#define WATCH "\0\0\0\4\2\0\0\0\0\1"

static struct loop *loop;
static struct link *link_to_guest;
static struct jobs *jobs;
static int guest;

static int enter(void **state)
{
	static const struct link_ops ops = {0};
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return -1;
	loop = loop_new();
	guest = ends[1];
	link_to_guest = link_new(loop, ends[0], &ops, NULL);
	jobs = jobs_new(loop, link_to_guest, NULL, NULL);
	return enter_scratch(state);
}

static int leave(void **state)
{
	jobs_free(jobs);
	link_free(link_to_guest);
	loop_free(loop);
	close(guest);
	return leave_scratch(state);
}

/* NULL if the session counts as one that has been and gone. */
static struct job *reserve(unsigned number, uint64_t timeout_ms)
{
	AUTO(freep) char *id = xasprintf("proc_%036u", number);
	AUTO(buf_fini) struct buf command = buf_new(KIB);
	char *argv[] = {(char *)"true", NULL};
	struct err e;

	resident_put_command(&command, &(struct resident_command){
					       argv, .timeout_ms = timeout_ms});
	assert_return_code(
		jobs_reserve(jobs, slice_str(id), buf_slice(&command), &e), 0);
	return jobs_find(jobs, slice_str(id), &e);
}

static struct job *start(unsigned number, uint64_t timeout_ms)
{
	struct job *j = reserve(number, timeout_ms);
	struct err e;

	assert_return_code(jobs_start(jobs, j, false, &e), 0);
	return j;
}

/* Makes a timer's time pass. */
static void hurry(struct timer *t)
{
	assert_true(timer_running(t));
	timer_start(t, 0);
	usleep(1000);
	loop_poll(loop);
}

static struct job *kill_in_vain(struct job *j)
{
	struct err e;

	assert_return_code(job_signal(j, SIGKILL, &e), 0);
	hurry(&j->kill_grace.timer);
	return j;
}

TEST(a_session_is_never_new_again_however_many_follow)
{
	for (unsigned i = 1; i < 7000; i++)
		jobs_drop(jobs, reserve(2 * i, 0));
	assert_null(reserve(2, 0));
	assert_null(reserve(13000, 0));
	assert_non_null(reserve(13001, 0)); /* only overtaken */
}

TEST(sessions_are_in_the_order_of_their_ids)
{
	const struct job *last = reserve(3, 0), *first = reserve(1, 0);

	start(2, 0);
	assert_ptr_equal(jobs_after(jobs, ""), first);
	assert_ptr_equal(jobs_next(jobs_after(jobs, first->record.session)),
			 last);
}

TEST(a_kill_that_the_guest_ignores_still_ends_the_job)
{
	struct job *timed = start(1, 60000), *killed = start(2, 0);

	hurry(&timed->due.timer);
	assert_false(timed->done);
	hurry(&timed->kill_grace.timer);
	assert_true(timed->done && timed->record.exit.timed_out);
	assert_contains(timed->record.exit.cause, "may still run");
	kill_in_vain(killed);
	assert_true(killed->done && !killed->record.exit.timed_out);
}

static int watch(int folder)
{
	struct err e;
	int fd = home_connect(folder, "control", &e);

	assert_int_equal(write(fd, WATCH, sizeof(WATCH) - 1),
			 sizeof(WATCH) - 1);
	loop_poll(loop);
	loop_poll(loop); /* the first has only accepted */
	return fd;
}

TEST(output_does_not_age_while_nobody_watches)
{
	static const struct control_ops ops = {0};
	AUTO(closep) int folder = open(".", O_PATH);
	struct err e;
	struct control *control = control_new(
		loop, home_listen(folder, "control", &e), &ops, NULL);
	struct job *before = kill_in_vain(start(1, 0)), *during = start(2, 0);

	control_serve(control, jobs);
	close(watch(folder));
	loop_poll(loop);
	loop_poll(loop);
	kill_in_vain(during);
	assert_false(timer_running(&before->due.timer) ||
		     timer_running(&during->due.timer));

	int watcher = watch(folder);
	assert_true(timer_running(&before->due.timer) &&
		    during->output.size > 0);
	hurry(&during->due.timer);
	assert_int_equal(during->output.size, 0);
	control_free(control);
	close(watcher);
}

TEST(another_keeper_goes_on_with_time_limits_and_forgotten_sessions)
{
	static const struct link_ops ops = {0};
	AUTO(buf_fini) struct buf processes = buf_new(MIB);
	AUTO(buf_fini) struct buf sessions = buf_new(MIB);
	struct err e;
	int ends[2];

	jobs_drop(jobs, reserve(1, 0));
	jobs_hold(jobs, true);
	start(2, 60000);
	link_hold(link_to_guest, true);
	link_quiesce(link_to_guest, NULL, NULL);
	link_save(link_to_guest, &processes);
	jobs_save(jobs, &sessions);
	jobs_free(jobs);
	link_free(link_to_guest);

	close(guest);
	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	guest = ends[1];
	assert_return_code(link_restore(loop, ends[0], buf_slice(&processes),
					&ops, NULL, &link_to_guest, &e),
			   0);
	jobs = jobs_new(loop, link_to_guest, NULL, NULL);
	jobs_hold(jobs, true);
	assert_return_code(
		jobs_restore(jobs, buf_slice(&sessions), FATE_WOKEN, &e), 0);
	assert_null(reserve(1, 0));
	struct job *j = reserve(2, 0);
	assert_int_equal(countdown_left_ms(&j->due), 60000);
	jobs_hold(jobs, false);
	hurry(&j->due.timer);
	assert_true(j->timed_out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		jobs_test(a_session_is_never_new_again_however_many_follow),
		jobs_test(sessions_are_in_the_order_of_their_ids),
		jobs_test(a_kill_that_the_guest_ignores_still_ends_the_job),
		jobs_test(output_does_not_age_while_nobody_watches),
		jobs_test(
			another_keeper_goes_on_with_time_limits_and_forgotten_sessions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
