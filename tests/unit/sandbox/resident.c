/* The client of a resident keeper, against real keepers and sandboxes. */
#include "unit/sandbox/resident_rig.h"

TEST(a_pipe_carries_input_output_and_status)
{
	CALL(c);

	start(&life);
	run(&c,
	    (struct resident_command){SH("cat; echo $$ >&2; exit 3"),
				      .input = S("one "), .more_input = true});
	resident_write(c.call, S("two"));
	resident_write_end(c.call);
	succeeds(&c);
	AUTO(freep) char *pid = xasprintf("%u\n", c.pid);
	assert_slice(out(&c), "one two");
	assert_slice(buf_slice(&c.text[STREAM_STDERR]), pid);
	assert_int_equal(c.exit.status, 3);
	assert_string_equal(life.status.runtime, "namespace");
	assert_int_equal(list(NULL).listed, 0);
}

TEST(a_pipe_dies_with_its_call_and_a_daemon_does_not)
{
	CALL(c);

	start(&life);
	run(&c, (struct resident_command){SH("sleep 99")});
	UNTIL(c.pid != 0);
	AUTO(freep) char *gone = xasprintf("test ! -e /proc/%u", c.pid);
	call_fini(&c);
	UNTIL(holds(gone));

	assert_true(holds("cd; mkfifo go; (read x <go; echo a; >alive) &"));
	assert_true(holds("cd; echo >go"));
	UNTIL(holds("test -e ~/alive"));
}

TEST(a_writer_waits_for_a_process_that_does_not_read)
{
	static const uint8_t zeroes[MIB];
	CALL(c);

	start(&life);
	run(&c, (struct resident_command){
			SH("until test -e ~/go; do sleep .01; done; wc -c"),
			.more_input = true});
	assert_false(resident_write(c.call, slice_of(zeroes, MIB)));
	resident_write_end(c.call);
	UNTIL(c.pid != 0 && holds("true"));
	assert_false(c.drained);
	assert_true(holds(">~/go"));
	succeeds(&c);
	assert_true(c.drained);
	assert_slice(out(&c), "1048576\n");
}

TEST(a_session_starts_once_and_resumes_from_its_cursor)
{
	struct resident_command command = {
		SH("echo >>~/runs; echo one; read x; echo $x"),
		.more_input = true};
	CALL(c);
	CALL(rival);

	start(&life);
	reserve("s", command);
	reserve("s", command);
	assert_int_equal(list("s").phase, PROCESS_RESERVED);
	attach(&c, (struct resident_attach){"s", .never_start = true});
	fails(&c, ERR_NOT_FOUND);

	attach(&c, (struct resident_attach){"s"});
	UNTIL(c.seq == 1);
	attach(&rival, (struct resident_attach){"s"});
	fails(&rival, ERR_DENIED);
	attach(&c, (struct resident_attach){"s", 1});
	resident_write(c.call, S("two\n"));
	succeeds(&c);
	assert_slice(out(&c), "two\n");
	assert_int_equal(c.resync, 0);

	attach(&c, (struct resident_attach){"s", UINT64_MAX});
	succeeds(&c);
	assert_int_equal(c.resync, RESYNC_UNKNOWN_CURSOR);
	assert_slice(out(&c), "one\ntwo\n");
	assert_true(c.exited && holds("test $(wc -l <~/runs) = 1"));
}

TEST(a_slow_reader_loses_nothing_and_an_absent_one_blocks_nothing)
{
	struct resident_command flood = {
		SH("head -c 20000000 /dev/zero; >~/done")};
	CALL(c);

	start(&life);
	reserve("slow", flood);
	attach(&c, (struct resident_attach){"slow"});
	resident_pause(c.call, true);
	assert_false(holds("sleep .5; test -e ~/done"));
	resident_pause(c.call, false);
	succeeds(&c);
	assert_int_equal(out(&c).len, 20000000);

	reserve("absent", flood);
	attach(&c, (struct resident_attach){"absent"});
	UNTIL(c.attached);
	resident_leave(c.call);
	call_fini(&c);
	UNTIL(list("absent").phase == PROCESS_EXITED);
	attach(&c, (struct resident_attach){"absent"});
	succeeds(&c);
	assert_int_equal(c.resync, RESYNC_OUT_OF_WINDOW);
	assert_in_range(out(&c).len, 4 * MIB - 64 * KIB, 5 * MIB);
}

TEST(a_reader_that_is_cut_off_is_awaited)
{
	CALL(c);

	start(&life);
	reserve("s", (struct resident_command){
			     SH("until test -e go; do sleep .01; done;"
				"head -c 1000000 /dev/zero; >done")});
	attach(&c, (struct resident_attach){"s"});
	UNTIL(c.attached);
	call_fini(&c);
	assert_false(holds(">go; sleep .5; test -e done"));
	attach(&c, (struct resident_attach){"s"});
	succeeds(&c);
	assert_int_equal(out(&c).len, 1000000);
}

TEST(a_timeout_kills_the_group_and_a_signal_reaches_it)
{
	CALL(c);
	CALL(k);

	start(&life);
	run(&c, (struct resident_command){SH("sleep 99 & echo $! >~/pid; wait"),
					  .timeout_ms = 500});
	succeeds(&c);
	assert_true(c.exit.timed_out && c.exit.signal == SIGKILL);
	UNTIL(holds("test ! -e /proc/$(cat ~/pid)/stat"));

	reserve("s", (struct resident_command){SH("echo; exec sleep 99")});
	attach(&c, (struct resident_attach){"s"});
	UNTIL(c.seq == 1);
	k.call = resident_kill(&sandbox, "s", 65, on_done, &k);
	fails(&k, ERR_INVALID);
	call_fini(&k);
	k.call = resident_kill(&sandbox, "s", 64, on_done, &k);
	succeeds(&k);
	succeeds(&c);
	assert_true(!c.exit.timed_out && c.exit.status == 128 + 64);
}

TEST(a_terminal_has_a_size_and_needs_a_writer)
{
	CALL(c);

	start(&life);
	reserve("t", (struct resident_command){
			     SH("stty size; cat; stty size >&2"),
			     .terminal = true, .cols = 100, .rows = 30});
	attach(&c, (struct resident_attach){"t", .read_only = true});
	fails(&c, ERR_INVALID);
	attach(&c, (struct resident_attach){"t"});
	UNTIL(c.seq > 0);
	resident_resize(c.call, 90, 20);
	resident_write_end(c.call);
	succeeds(&c);
	assert_slice(out(&c), "30 100\r\n20 90\r\n");
}

TEST(input_that_is_kept_arrives_and_only_a_pipe_ends)
{
	CALL(c);
	CALL(next);

	start(&life);
	reserve("p", (struct resident_command){
			     SH("until test -e go; do sleep .01; done; cat"),
			     .more_input = true});
	attach(&c, (struct resident_attach){"p"});
	resident_write(c.call, S("one"));
	resident_write_end(c.call);
	UNTIL(c.kept == 4);
	attach(&next, (struct resident_attach){"p", .displace = true});
	fails(&c, ERR_DENIED);
	UNTIL(next.attached);
	assert_false(resident_takes_input(next.call));
	assert_true(holds(">go"));
	succeeds(&next);
	assert_slice(out(&next), "one");

	reserve("t", (struct resident_command){SH("cat; read x; exit $x"),
					       .terminal = true});
	attach(&c, (struct resident_attach){"t"});
	UNTIL(c.attached);
	resident_write_end(c.call);
	assert_true(resident_takes_input(c.call));
	resident_write(c.call, S("7\n"));
	succeeds(&c);
	assert_true(c.exit.status == 7 && c.kept == 3);
}

TEST(a_command_that_cannot_start_says_why)
{
	CALL(c);

	start(&life);
	run(&c, (struct resident_command){SH("true"), .user = "nobody-here"});
	succeeds(&c);
	assert_int_equal(c.exit.status, 125);
	assert_contains(c.exit.cause, "nobody-here");
	assert_true(slice_holds(buf_slice(&c.text[STREAM_STDERR]),
				S("nobody-here")));
	run(&c, (struct resident_command){
			(char *const *)(const char *[]){"export", NULL},
			.service = true});
	succeeds(&c);
	assert_contains(c.exit.cause, "no changes to export");
}

TEST(old_records_go_and_their_commands_never_run_again)
{
	struct resident_command command = {SH("true")};
	char session[16];
	CALL(c);
	CALL(d);

	start(&life);
	for (int i = 0; i < 130; i++) {
		snprintf(session, sizeof(session), "%d", i);
		reserve(session, command);
		attach(&c, (struct resident_attach){session});
		succeeds(&c);
	}
	assert_int_equal(list(NULL).listed, 128);
	reserve("0", command);
	attach(&c, (struct resident_attach){"0"});
	fails(&c, ERR_NOT_FOUND);

	reserve("s", (struct resident_command){SH("sleep 99")});
	attach(&c, (struct resident_attach){"s"});
	UNTIL(c.attached);
	d.call = resident_drop(&sandbox, "s", on_done, &d);
	succeeds(&d);
	fails(&c, ERR_NOT_FOUND);
}

TEST(policies_take_turns_and_stats_are_given)
{
	struct resident_stats stats;
	CALL(bad);
	CALL(good);
	CALL(c);

	start(&life);
	good.call =
		resident_set_policy(&sandbox, S(NO_NETWORK), on_done, &good);
	bad.call = resident_set_policy(&sandbox, S("{"), on_done, &bad);
	c.call = resident_stats(&sandbox, &stats, on_done, &c);
	succeeds(&good);
	fails(&bad, ERR_INVALID);
	succeeds(&c);
	assert_true(stats.pids_current == 1 && stats.memory_current > 0);
}

TEST(an_id_starts_once_and_its_end_is_remembered)
{
	struct life other;
	CALL(c);

	assert_true(start(&life));
	assert_false(start(&other));
	UNTIL(other.running);
	run(&c, (struct resident_command){SH("sleep 99")});
	UNTIL(c.attached);
	resident_stop(other.watch);
	UNTIL(life.ended && other.ended);
	fails(&c, ERR_UNAVAILABLE);
	assert_int_equal(life.status.state, RESIDENT_STOPPED);
	assert_true(kill(keeper, 0) < 0 && errno == ESRCH);

	assert_false(start(&other));
	UNTIL(other.ended);
	assert_int_equal(other.status.state, RESIDENT_STOPPED);
	assert_int_equal(list(NULL).e.code, ERR_UNAVAILABLE);
	assert_false(exists(sandbox.home, "latest"));
}

TEST(a_failure_to_start_has_its_cause)
{
	spec.policy = S("{\"nonsense\": 1}");
	start(&life);
	UNTIL(life.ended);
	follow(&life, NULL);
	UNTIL(life.ended);
	assert_int_equal(life.status.state, RESIDENT_FAILED);
	assert_contains(life.status.cause.text, "nonsense");
}

TEST(a_killed_keeper_is_noticed_and_swept)
{
	AUTO(freep) char *ended = xasprintf("ended/%s", spec.id);

	start(&life);
	UNTIL(life.running);
	kill(keeper, SIGKILL);
	UNTIL(life.ended);
	assert_int_equal(life.status.cause.sys, EOWNERDEAD);
	assert_false(start(&life));
	UNTIL(life.ended);
	resident_sweep(sandbox.home, spec.id);
	assert_true(exists(sandbox.home, ended));
}

TEST(a_keeper_that_ignores_a_stop_is_killed_with_its_sandbox)
{
	CALL(c);

	start(&life);
	resident_watch_free(life.watch);
	follow(&life, NULL); /* as a later server does */
	run(&c, (struct resident_command){SH("sleep 99")});
	UNTIL(life.running && c.pid != 0);
	kill(keeper, SIGSTOP);
	resident_stop(life.watch);
	UNTIL(life.ended);
	fails(&c, ERR_UNAVAILABLE);
	assert_int_equal(life.status.state, RESIDENT_STOPPED);
	assert_int_equal(life.status.cause.sys, EOWNERDEAD);
	assert_true(kill(keeper, 0) < 0 && errno == ESRCH);
	resident_sweep(sandbox.home, spec.id);
}

TEST(a_caller_of_a_later_version_can_still_watch_and_stop_it)
{
	static const char watch_and_stop[] = "\0\0\0\4\2\0\0\0\0\143"
					     "\0\0\0\0\100\0";
	struct err e;

	start(&life);
	AUTO(closep) int fd = folder_connect(sandbox.home, spec.id, &e);
	assert_return_code(fd_write_all(fd,
					slice_of(watch_and_stop,
						 sizeof(watch_and_stop) - 1),
					&e),
			   0);
	UNTIL(life.ended);
	assert_int_equal(life.status.state, RESIDENT_STOPPED);
}

TEST(only_a_lifeline_ends_it_by_closing)
{
	struct err e;

	start(&life);
	resident_watch_free(life.watch);
	follow(&life, NULL);
	assert_true(holds("true"));
	resident_stop(life.watch);
	UNTIL(life.ended);

	assert_return_code(folder_new_id(spec.id, &e), 0);
	spec.lifeline = true;
	start(&life);
	resident_watch_free(life.watch);
	follow(&life, NULL);
	UNTIL(life.ended);
	assert_int_equal(life.status.state, RESIDENT_STOPPED);
}

TEST(it_ends_with_its_lifetime)
{
	spec.lifetime_ms = 50;
	start(&life);
	UNTIL(life.ended);
	assert_true(life.status.timed_out);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		sandbox_test(a_pipe_carries_input_output_and_status),
		sandbox_test(a_pipe_dies_with_its_call_and_a_daemon_does_not),
		sandbox_test(a_writer_waits_for_a_process_that_does_not_read),
		sandbox_test(a_session_starts_once_and_resumes_from_its_cursor),
		sandbox_test(
			a_slow_reader_loses_nothing_and_an_absent_one_blocks_nothing),
		sandbox_test(a_reader_that_is_cut_off_is_awaited),
		sandbox_test(a_timeout_kills_the_group_and_a_signal_reaches_it),
		sandbox_test(a_terminal_has_a_size_and_needs_a_writer),
		sandbox_test(a_command_that_cannot_start_says_why),
		sandbox_test(old_records_go_and_their_commands_never_run_again),
		sandbox_test(policies_take_turns_and_stats_are_given),
		sandbox_test(an_id_starts_once_and_its_end_is_remembered),
		sandbox_test(a_failure_to_start_has_its_cause),
		sandbox_test(a_killed_keeper_is_noticed_and_swept),
		sandbox_test(only_a_lifeline_ends_it_by_closing),
		sandbox_test(it_ends_with_its_lifetime),
		sandbox_test(input_that_is_kept_arrives_and_only_a_pipe_ends),
		sandbox_test(
			a_keeper_that_ignores_a_stop_is_killed_with_its_sandbox),
		sandbox_test(
			a_caller_of_a_later_version_can_still_watch_and_stop_it),
	};

	return cmocka_run_group_tests(tests, find_programs, NULL);
}
