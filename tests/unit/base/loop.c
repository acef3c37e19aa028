/* The event loop, and the calls on descriptors. */
#include "base/loop.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/fd.h"
#include "support/scratch.h"
#include "unit/unit.h"

/* Each callback adds its probe's name to the trace. */
static struct buf trace = {.cap = KIB};

struct probe {
	char name;
	struct deferred later;
	struct watch io;
	struct timer timer;
	struct sigwatch signal;
	struct probe *other;
};

static void expect_trace(const char *names)
{
	assert_slice(buf_slice(&trace), names);
	buf_fini(&trace);
}

static void on_later(struct deferred *d)
{
	buf_u8(&trace, (uint8_t)CONTAINER_OF(d, struct probe, later)->name);
}

TEST(deferred_work_runs_once_and_in_order)
{
	struct loop *loop = loop_new();
	struct probe a = {'a'}, b = {'b'}, c = {'c'};

	loop_defer(loop, &b.later, on_later);
	loop_defer(loop, &c.later, on_later);
	loop_defer(loop, &a.later, on_later);
	loop_defer(loop, &b.later, on_later);
	deferred_cancel(&c.later);
	deferred_cancel(&c.later);
	expect_trace("");
	loop_run(loop);
	expect_trace("ba");
	loop_defer(loop, &c.later, on_later);
	loop_free(loop);
	expect_trace("c");
}

static void on_expire(struct timer *t)
{
	buf_u8(&trace, (uint8_t)CONTAINER_OF(t, struct probe, timer)->name);
}

TEST(a_timer_fires_once_at_its_latest_deadline)
{
	struct loop *loop = loop_new();
	struct probe p[] = {{'a'}, {'b'}, {'c'}};

	timer_stop(&p[0].timer); /* zeroed */
	for (size_t i = 0; i < ARRAY_LEN(p); i++) {
		timer_init(&p[i].timer, loop, on_expire);
		timer_start(&p[i].timer, i);
	}
	timer_start(&p[0].timer, 5);
	timer_stop(&p[2].timer);
	assert_true(timer_running(&p[0].timer));
	loop_run(loop);
	expect_trace("ba");
	assert_false(timer_running(&p[0].timer));
	loop_free(loop);
}

static void on_ready(struct watch *w, int events)
{
	struct probe *p = CONTAINER_OF(w, struct probe, io);

	buf_u8(&trace, events == WATCH_READ ? 'r' : 'w');
	if (p->other != NULL)
		watch_stop(&p->other->io);
}

TEST(a_stopped_watch_is_silent_even_if_it_was_due)
{
	struct loop *loop = loop_new();
	struct probe a = {0}, b = {.other = &a};
	int fds[2];

	a.other = &b;
	assert_int_equal(pipe2(fds, O_CLOEXEC), 0);
	watch_init(&a.io, loop, fds[1], on_ready);
	watch_init(&b.io, loop, fds[1], on_ready);
	watch_set(&a.io, WATCH_WRITE);
	watch_set(&b.io, WATCH_WRITE);
	loop_poll(loop);
	expect_trace("w");
	loop_free(loop);
	closep(&fds[0]);
	closep(&fds[1]);
}

TEST(a_watch_follows_a_descriptor_whose_number_is_reused)
{
	struct loop *loop = loop_new();
	struct probe p = {0};
	int fds[2];

	for (int round = 0; round < 2; round++) {
		assert_int_equal(pipe2(fds, O_CLOEXEC), 0);
		watch_init(&p.io, loop, fds[0], on_ready);
		watch_set(&p.io, WATCH_READ);
		loop_poll(loop);
		expect_trace("");
		assert_int_equal(write(fds[1], "x", 1), 1);
		loop_poll(loop);
		loop_poll(loop);
		expect_trace("rr");
		watch_set(&p.io, 0);
		closep(&fds[0]);
		closep(&fds[1]);
	}
	loop_free(loop);
}

static void on_signal(struct sigwatch *s, int signo)
{
	assert_int_equal(signo, SIGUSR1);
	buf_u8(&trace, 's');
	loop_stop(s->loop);
}

TEST(a_signal_arrives_on_the_loop)
{
	struct loop *loop = loop_new();
	struct probe p = {0};

	sigwatch_start(&p.signal, loop, SIGUSR1, on_signal);
	assert_int_equal(raise(SIGUSR1), 0);
	expect_trace("");
	loop_run(loop);
	expect_trace("s");
	sigwatch_stop(&p.signal);
	loop_free(loop);
}

TEST(a_file_is_read_whole_or_not_at_all)
{
	AUTO(scratch_remove) char *folder = scratch_new();
	AUTO(closep) int dir = open(folder, O_DIRECTORY | O_CLOEXEC);
	AUTO(buf_fini) struct buf exact = buf_new(4), small = buf_new(3);
	struct err e;

	assert_int_equal(file_write(dir, "f", S("four"), 0600, &e), 0);
	assert_int_equal(symlinkat("f", dir, "link"), 0);
	assert_int_equal(file_write(dir, "link", S("x"), 0600, &e), -1);
	assert_int_equal(file_read(dir, "f", &exact, &e), 0);
	assert_slice(buf_slice(&exact), "four");
	assert_int_equal(file_read(dir, "f", &small, &e), -1);
	assert_string_equal(e.text, "f: larger than 3 bytes");
	assert_int_equal(file_read(dir, "g", &small, &e), -1);
	assert_int_equal(e.code, ERR_NOT_FOUND);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(deferred_work_runs_once_and_in_order),
		cmocka_unit_test(a_timer_fires_once_at_its_latest_deadline),
		cmocka_unit_test(a_stopped_watch_is_silent_even_if_it_was_due),
		cmocka_unit_test(
			a_watch_follows_a_descriptor_whose_number_is_reused),
		cmocka_unit_test(a_signal_arrives_on_the_loop),
		cmocka_unit_test(a_file_is_read_whole_or_not_at_all),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
