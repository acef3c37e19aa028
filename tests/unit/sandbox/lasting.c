/*
 * Freezing, saving and restoring real sandboxes. By itself it tries
 * `namespace`. Given settings as KEY VALUE..., it tries those in the state
 * folder that AIRLOCK_HOME names, and only what differs between runtimes.
 */
#include "keeper/record.h"
#include "sandbox/snapshot.h"
#include "unit/sandbox/resident_rig.h"

#define lasting_test(name) cmocka_unit_test_setup_teardown(name, move_in, leave)
#define COUNTER "n=0; while read x; do n=$((n + 1)); echo $x$n; done"
#define TICKER "while :; do echo >>~/ticks; echo; sleep .02; done"

static char **settings;
static struct resident_saved saved;

static int move_in(void **state)
{
	struct err e;

	if (enter(state) < 0)
		return -1;
	if (settings[0] == NULL)
		return 0;
	home_close(&spec.settings.home);
	if (home_open_at(getenv("AIRLOCK_HOME"), &spec.settings.home, &e) < 0)
		return -1;
	sandbox.home = spec.settings.home.fd;
	for (char **s = settings; *s != NULL; s += 2)
		if (spec_set(&spec, s[0], s[1], &e) < 0)
			fail_msg("%s", e.text);
	return 0;
}

static void await_running(void)
{
	UNTIL(life.running || life.ended);
	if (life.ended)
		fail_msg("%s", life.status.cause.text);
}

static void freeze(bool frozen)
{
	CALL(c);

	c.call = resident_freeze(&sandbox, frozen, on_done, &c);
	succeeds(&c);
	UNTIL(life.status.frozen == frozen);
}

static void ask_save(struct call *c, const char *snapshot, bool then_end)
{
	const struct resident_save how = {snapshot, NULL, true, then_end};

	call_fini(c);
	c->call = resident_save(&sandbox, &how, &saved, on_done, c);
}

static bool has_capture(void)
{
	AUTO(folder_close) struct folder f = {.fd = -1};
	struct err e;

	assert_return_code(folder_find(sandbox.home, spec.id, &f, &e), 0);
	return exists(f.fd, FOLDER_CAPTURE);
}

static void save(const char *snapshot, bool then_end)
{
	CALL(c);

	ask_save(&c, snapshot, then_end);
	succeeds(&c);
	assert_int_equal(saved.full, life.status.saves_memory);
	assert_true(saved.size_bytes > 0);
	UNTIL(life.ended || !then_end);
	assert_false(has_capture());
	if (then_end) {
		assert_int_equal(life.status.state, RESIDENT_STOPPED);
		assert_string_equal(life.status.snapshot, snapshot);
	}
}

/* Needs an earlier snapshot. The capture works, and its sealing does not. */
static void save_in_vain(bool then_end)
{
	static const char chunks[] = "snapshots/default/chunks";
	int home = sandbox.home;
	CALL(c);

	assert_return_code(renameat(home, chunks, home, "aside"), 0);
	put_file(home, chunks, S("in the way"));
	ask_save(&c, "in-vain", then_end);
	UNTIL(c.done);
	assert_true(c.failed && !has_capture());
	assert_return_code(unlinkat(home, chunks, 0), 0);
	assert_return_code(renameat(home, "aside", home, chunks), 0);
}

static void stop(void)
{
	if (life.watch != NULL)
		resident_stop(life.watch);
	UNTIL(life.ended);
}

static void start_from(const char *snapshot)
{
	stop();
	spec.incarnation++;
	spec.restore = snapshot;
	assert_true(start(&life));
}

static void restore(const char *snapshot)
{
	start_from(snapshot);
	await_running();
	assert_false(has_capture());
}

static void open_session(struct call *c, const char *id, const char *script)
{
	reserve(id, (struct resident_command){SH(script), .more_input = true});
	attach(c, (struct resident_attach){id});
	UNTIL(c->pid != 0);
}

static void converse(struct call *c, const char *said, const char *heard)
{
	buf_clear(&c->text[STREAM_STDOUT]);
	resident_write(c->call, slice_str(said));
	UNTIL(c->done || out(c).len >= strlen(heard));
	assert_slice(out(c), heard);
}

static void pass_ms(uint64_t ms)
{
	uint64_t until = loop_now_ms(sandbox.loop) + ms;

	UNTIL(loop_now_ms(sandbox.loop) > until);
}

/* Output that was on its way may still come, so it looks for a lull. */
static void assert_silent(const struct call *c)
{
	uint64_t seq = 0;

	for (int tries = 0; TAKE_LEAVING(seq, c->seq) != c->seq; tries++) {
		assert_true(tries < 4);
		pass_ms(300);
	}
}

TEST(a_frozen_sandbox_stands_still_even_through_saves)
{
	struct resident_stats stats;
	CALL(ticker);
	CALL(waiting);
	CALL(c);

	start(&life);
	open_session(&ticker, "s", TICKER);
	UNTIL(ticker.seq > 0);
	freeze(true);
	freeze(true);
	assert_silent(&ticker);

	run(&c, (struct resident_command){SH(">~/abandoned")});
	run(&waiting, (struct resident_command){SH("echo late")});
	UNTIL(c.attached && waiting.attached);
	call_fini(&c);
	c.call = resident_stats(&sandbox, &stats, on_done, &c);
	succeeds(&c);
	save("still-1", false);
	save_in_vain(true);
	save("still-2", false);
	assert_true(life.status.frozen);
	assert_silent(&ticker);
	assert_int_equal(waiting.pid, 0);

	uint64_t seq = ticker.seq;
	freeze(false);
	succeeds(&waiting);
	assert_slice(out(&waiting), "late\n");
	UNTIL(ticker.seq > seq + 2);
	assert_false(holds("test -e ~/abandoned"));
}

TEST(sessions_and_files_outlast_a_suspension)
{
	CALL(counter);
	CALL(pipe);
	CALL(c);

	start(&life);
	assert_true(holds("echo kept >~/file"));
	reserve("a-over", (struct resident_command){SH("echo over; exit 4")});
	attach(&c, (struct resident_attach){"a-over"});
	succeeds(&c);
	reserve("b-later",
		(struct resident_command){SH("cat"), .input = S("in")});
	open_session(&counter, "c-counter", COUNTER);
	converse(&counter, "a\n", "a1\n");
	run(&pipe, (struct resident_command){SH("exec sleep 999")});
	UNTIL(pipe.pid != 0);

	save("asleep", true);
	fails(&counter, ERR_UNAVAILABLE);
	fails(&pipe, ERR_UNAVAILABLE);
	assert_return_code(spec_add_env(&spec, "SINCE=waking", &c.e), 0);
	restore("asleep");
	assert_int_equal(life.status.resumed, saved.full);
	assert_true(holds("test $(cat ~/file) = kept && test $SINCE = waking"));
	UNTIL(!holds("grep -qs '99[9]' /proc/*/cmdline"));

	attach(&c, (struct resident_attach){"a-over"});
	succeeds(&c);
	assert_slice(out(&c), "over\n");
	assert_int_equal(c.exit.status, 4);
	attach(&c, (struct resident_attach){"b-later"});
	succeeds(&c);
	assert_slice(out(&c), "in");
	attach(&counter, (struct resident_attach){"c-counter", counter.seq});
	if (saved.full) {
		converse(&counter, "b\n", "b2\n");
	} else {
		succeeds(&counter);
		assert_contains(counter.exit.cause, "only the sandbox's files");
	}
	assert_int_equal(counter.resync, 0);
}

TEST(a_checkpoint_disturbs_nothing_and_can_be_gone_back_to)
{
	CALL(counter);
	CALL(flood);
	CALL(again);
	CALL(c);

	start(&life);
	assert_true(holds("echo then >~/file"));
	reserve("over", (struct resident_command){SH("echo private")});
	attach(&c, (struct resident_attach){"over"});
	succeeds(&c);
	reserve("unstarted", (struct resident_command){SH("true")});
	open_session(&counter, "counter", COUNTER);
	converse(&counter, "a\n", "a1\n");
	open_session(&flood, "flood", "head -c 3000000 /dev/zero");
	resident_pause(flood.call, true);
	ask_save(&c, "point", false);
	ask_save(&again, "point", false);
	succeeds(&c);
	succeeds(&again);
	resident_pause(flood.call, false);
	succeeds(&flood);
	assert_int_equal(out(&flood).len, 3000000);
	converse(&counter, "b\n", "b2\n");
	assert_true(holds("echo since >~/file"));

	/* To end on it would lose that. */
	ask_save(&c, "point", true);
	fails(&c, ERR_INVALID);
	converse(&counter, "c\n", "c3\n");

	stop();
	assert_return_code(folder_new_id(spec.id, &c.e), 0);
	spec.clone = true;
	restore("point");
	assert_true(holds("test $(cat ~/file) = then"));
	assert_int_equal(list(NULL).listed, saved.full ? 2 : 0);
	if (!saved.full)
		return;
	attach(&counter, (struct resident_attach){"counter", 1});
	converse(&counter, "d\n", "d2\n");
	attach(&flood, (struct resident_attach){"flood"});
	succeeds(&flood);
	assert_int_equal(out(&flood).len, 3000000);

	spec.restore_files_only = true;
	restore("point");
	assert_false(life.status.resumed);
	assert_true(holds("test $(cat ~/file) = then"));
}

TEST(a_commands_time_stands_still_with_the_sandbox)
{
	CALL(c);

	start(&life);
	await_running();
	freeze(true);
	run(&c, (struct resident_command){SH("true"), .timeout_ms = 2000});
	UNTIL(c.attached);
	pass_ms(2100);
	freeze(false);
	succeeds(&c);
	assert_int_equal(c.exit.status, 0);
}

TEST(a_save_that_fails_leaves_it_as_it_was)
{
	CALL(counter);
	CALL(c);

	start(&life);
	open_session(&counter, "counter", COUNTER);
	save("first", false);
	for (int then_end = 0; then_end < 2; then_end++) {
		save_in_vain(then_end);
		converse(&counter, "x\n", then_end ? "x2\n" : "x1\n");
		assert_true(holds("true"));
	}
	ask_save(&c, "", false);
	fails(&c, ERR_INVALID);
}

static void on_forged(void *owner, UNUSED const struct snapshot_info *info,
		      const struct err *e)
{
	assert_null(e);
	snapshot_call_free(TAKE(*(struct snapshot_call **)owner));
}

/* Stores the record alone, in place of a whole capture. */
static void forge(const char *snapshot, struct slice record)
{
	const struct vault_access access = {scratch, NULL,
					    VAULT_TENANT_DEFAULT};
	struct snapshot_call *call;
	struct err e;
	AUTO(closep) int capture = folder_make_capture(sandbox.home, &e);

	put_file(capture, RECORD_FILE, record);
	call = snapshot_save(sandbox.loop, &access, snapshot, NULL, capture,
			     on_forged, &call);
	UNTIL(call == NULL);
}

static void refuses(const char *snapshot, enum err_code code, const char *words)
{
	start_from(snapshot);
	UNTIL(life.ended);
	assert_false(life.running || has_capture());
	assert_int_equal(life.status.state, RESIDENT_FAILED);
	assert_int_equal(life.status.cause.code, code);
	assert_contains(life.status.cause.text, snapshot);
	assert_contains(life.status.cause.text, words);
}

TEST(a_snapshot_that_cannot_be_used_is_refused_by_name)
{
	struct err e;

	start(&life);
	await_running();
	save("good", true);
	refuses("absent", ERR_NOT_FOUND, "");
	forge("newer", S("\16airlock record\0\0\0\77"));
	refuses("newer", ERR_INVALID, "version 63");
	assert_return_code(spec_set(&spec, "runtime", "qemu", &e), 0);
	refuses("good", ERR_INVALID, "namespace runtime, not in qemu");
	spec.settings.runtime = NULL;
	spec.settings.given.n = 0;
	restore("good");
}

static void await_end(uint32_t incarnation)
{
	sandbox.incarnation = incarnation;
	follow(&life, NULL);
	UNTIL(life.ended);
}

TEST(incarnations_are_told_apart)
{
	AUTO(freep) char *audit = xasprintf("ended/%s/audit.jsonl", spec.id);
	AUTO(freep) char *mark = xasprintf("live/%s/started", spec.id);
	AUTO(buf_fini) struct buf log = buf_new(MIB);
	struct resident_launch launch;
	struct err e;

	start(&life);
	await_running();
	spec.incarnation = 1;
	assert_int_equal(resident_start(sandbox.home, &spec, &launch, &e), -1);
	assert_int_equal(e.code, ERR_UNAVAILABLE);
	stop();
	await_end(1);
	assert_int_equal(life.status.cause.code, ERR_NOT_FOUND);

	/* The first one's end is still in the folder. */
	assert_true(start(&life));
	await_running();
	kill(keeper, SIGKILL);
	UNTIL(life.ended);
	assert_int_equal(life.status.cause.sys, EOWNERDEAD);
	assert_false(life.status.rebooted);
	assert_return_code(unlinkat(sandbox.home, mark, 0), 0);
	assert_return_code(symlinkat("1 another-boot", sandbox.home, mark), 0);
	await_end(1);
	assert_true(life.status.rebooted);

	restore(NULL);
	stop();
	spec.incarnation = 1;
	assert_false(start(&life));
	UNTIL(life.ended);
	assert_return_code(file_read(sandbox.home, audit, &log, &e), 0);
	assert_true(slice_holds(buf_slice(&log), S("\"seq\":7")));
}

TEST(a_keeper_killed_in_a_save_leaves_no_capture)
{
	CALL(c);

	start(&life);
	assert_true(holds("head -c 30000000 /dev/urandom >~/big"));
	ask_save(&c, "cut", true);
	UNTIL(has_capture());
	kill(keeper, SIGKILL);
	fails(&c, ERR_UNAVAILABLE);
	UNTIL(life.ended);
	assert_string_equal(life.status.snapshot, "");
	resident_sweep(sandbox.home, spec.id);
	assert_false(has_capture());
}

static void ask_bind(struct call *c, const struct spec *wanted)
{
	call_fini(c);
	c->call = resident_bind(&sandbox, wanted, on_done, c);
}

TEST(a_pooled_sandbox_waits_for_one_binding)
{
	struct spec wanted = {.policy = S(NO_NETWORK), .name = "first"};
	CALL(early);
	CALL(c);

	spec.pooled = true;
	spec.policy = S("");
	start(&life);
	run(&early, (struct resident_command){SH("echo $PWD $GIVEN")});
	UNTIL(life.status.prepared);
	ask_bind(&c, &wanted);
	fails(&c, ERR_INVALID);
	wanted.incarnation = 1;
	wanted.tenant = "other";
	ask_bind(&c, &wanted);
	fails(&c, ERR_DENIED);
	assert_false(life.running || early.attached);

	wanted.tenant = NULL;
	wanted.workdir = "/tmp";
	strings_add(&wanted.env, &spec.arena, S("GIVEN=late"));
	for (int i = 0; i < 2; i++) {
		ask_bind(&c, &wanted);
		succeeds(&c);
	}
	succeeds(&early);
	assert_slice(out(&early), "/tmp late\n");
	wanted.name = "second";
	ask_bind(&c, &wanted);
	fails(&c, ERR_DENIED);

	resident_watch_free(life.watch);
	spec.pooled = false;
	spec.incarnation = 1;
	assert_false(start(&life));
	await_running();
	assert_true(holds("true"));
}

TEST(an_unbound_sandbox_ends_with_its_pool_and_its_id_can_still_start)
{
	spec.pooled = true;
	start(&life);
	UNTIL(life.status.prepared);
	resident_watch_free(life.watch);
	await_end(0);
	spec.pooled = false;
	restore(NULL);
}

TEST(a_binding_that_cannot_start_ends_it_with_the_cause)
{
	CALL(c);

	spec.pooled = true;
	start(&life);
	ask_bind(&c, &(struct spec){.policy = S("{\"nonsense\": 1}"),
				    .incarnation = 1});
	fails(&c, ERR_UNAVAILABLE);
	UNTIL(life.ended);
	assert_int_equal(life.status.incarnation, 1);
	assert_contains(life.status.cause.text, "nonsense");
}

TEST(only_an_end_that_nobody_asked_for_is_put_down_to_a_reboot)
{
	AUTO(freep) char *mark = xasprintf("ended/%s/started", spec.id);

	for (int signalled = 0; signalled < 2; signalled++) {
		AUTO(freep)
		char *text = xasprintf("%d another-boot", signalled);

		spec.incarnation = (uint32_t)signalled;
		start(&life);
		await_running();
		if (signalled)
			kill(keeper, SIGTERM);
		else
			resident_stop(life.watch);
		UNTIL(life.ended);
		assert_return_code(unlinkat(sandbox.home, mark, 0), 0);
		assert_return_code(symlinkat(text, sandbox.home, mark), 0);
		await_end(spec.incarnation);
		assert_int_equal(life.status.rebooted, signalled);
	}
}

int main(UNUSED int argc, char **argv)
{
	const struct CMUnitTest on_each_runtime[] = {
		lasting_test(a_frozen_sandbox_stands_still_even_through_saves),
		lasting_test(sessions_and_files_outlast_a_suspension),
		lasting_test(a_pooled_sandbox_waits_for_one_binding),
		lasting_test(
			a_checkpoint_disturbs_nothing_and_can_be_gone_back_to),
	};
	const struct CMUnitTest on_one[] = {
		lasting_test(a_commands_time_stands_still_with_the_sandbox),
		lasting_test(a_save_that_fails_leaves_it_as_it_was),
		lasting_test(a_snapshot_that_cannot_be_used_is_refused_by_name),
		lasting_test(incarnations_are_told_apart),
		lasting_test(
			only_an_end_that_nobody_asked_for_is_put_down_to_a_reboot),
		lasting_test(
			an_unbound_sandbox_ends_with_its_pool_and_its_id_can_still_start),
		lasting_test(
			a_binding_that_cannot_start_ends_it_with_the_cause),
		lasting_test(a_keeper_killed_in_a_save_leaves_no_capture),
	};

	settings = argv + 1;
	patience_ms = settings[0] != NULL ? 600000 : 60000;
	int failed =
		cmocka_run_group_tests(on_each_runtime, find_programs, NULL);
	if (settings[0] == NULL)
		failed += cmocka_run_group_tests(on_one, NULL, NULL);
	return failed;
}
