#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"
#include "runtime/vm/console.h"
#include "unit/unit.h"

static struct vm_console console_new(void)
{
	return (struct vm_console){.fd = -1, .text = buf_new(VM_CONSOLE_KEPT)};
}

static struct err explained(const struct vm_console *c)
{
	struct err e = {.text = "stopped"};

	vm_console_explain(c, &e);
	return e;
}

TEST(the_reason_gains_the_cause_and_the_last_lines_however_they_arrive)
{
	static const struct {
		const char *said, *reason;
	} cases[] = {
		{"", "stopped"},
		{"\r\n\n", "stopped"},
		{"a\r\n\r\nb\033[H",
		 "stopped\nthe console's last lines:\n  | a\n  | b\\x1b[H"},
		{"a\n[1] Kernel panic: b\r\nRAX: 0\n",
		 "stopped: Kernel panic: b\nthe console's last lines:\n  | a\n  | [1] Kernel panic: b"},
		{"[1] task=Kernel panic\nb\n",
		 "stopped\nthe console's last lines:\n  | [1] task=Kernel panic\n  | b"},
		{"Kernel panic: not so\nKernel panic: b\n",
		 "stopped: Kernel panic: b\nthe console's last lines:\n  | Kernel panic: not so\n  | Kernel panic: b"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct slice said = slice_str(cases[i].said);

		for (size_t cut = 0; cut <= said.len; cut++) {
			AUTO(vm_console_fini)
			struct vm_console c = console_new();

			vm_console_put(&c, slice_head(said, cut));
			vm_console_put(&c, slice_skip(said, cut));
			struct err e = explained(&c);
			assert_string_equal(e.text, cases[i].reason);
		}
	}
}

TEST(a_flood_keeps_its_end_and_does_not_hide_a_kill)
{
	AUTO(vm_console_fini) struct vm_console c = console_new();

	vm_console_put(&c, S("Kernel panic\nMemory cgroup out of mem"));
	assert_false(c.out_of_memory);
	vm_console_put(&c, S("ory: Killed process 9"));
	for (size_t i = 0; i < 4 * VM_CONSOLE_KEPT; i++)
		vm_console_put(&c, i % 9000 == 0 ? S("\n") : S("\033"));
	for (size_t i = 0; i < 4 * VM_CONSOLE_KEPT; i++)
		vm_console_put(&c, S("\n"));
	vm_console_put(&c, S("the end\n"));
	assert_true(c.out_of_memory);
	assert_false(c.text.bad);
	assert_string_equal(c.cause, "");

	struct err e = explained(&c);
	assert_true(slice_ends(slice_str(e.text), S("\n  | the end")));
}

TEST(the_loop_rests_between_reads_and_then_reads_on)
{
	struct loop *loop = loop_new();
	struct vm_console c;
	int ends[2];

	assert_int_equal(pipe2(ends, O_NONBLOCK | O_CLOEXEC), 0);
	vm_console_init(&c, loop, ends[0]);
	assert_int_equal(write(ends[1], "a", 1), 1);
	loop_poll(loop);
	assert_true(timer_running(&c.rest));
	assert_false(ev_is_active(&c.watch.ev));
	assert_int_equal(write(ends[1], "b", 1), 1);
	closep(&ends[1]);
	loop_run(loop);
	assert_int_equal(buf_len(&c.text), 2);
	vm_console_fini(&c);
	loop_free(loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			the_reason_gains_the_cause_and_the_last_lines_however_they_arrive),
		cmocka_unit_test(
			a_flood_keeps_its_end_and_does_not_hide_a_kill),
		cmocka_unit_test(
			the_loop_rests_between_reads_and_then_reads_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
