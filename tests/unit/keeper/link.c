#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "keeper/link_state.h"
#include "unit/unit.h"

#define ID "\0\0\0\1"
#define OFFSET(last) "\0\0\0\0\0\0\0" last
#define FRAME(type, body)                                                      \
	{                                                                      \
		type, S_INIT(body)                                             \
	}
#define HELLO FRAME(GUEST_HELLO, "\0\0\0\2")
#define EXITED FRAME(GUEST_EXITED, ID "\1\0")

struct said {
	enum guest_frame type;
	struct slice body;
};

/* A link with one process, which has been sent two bytes and has no stderr. */
struct rig {
	struct loop *loop;
	struct link *link;
	struct link_process *process;
	int guest;
	struct err closed;
	struct link_exit exit;
	size_t output;
};

static void on_close(void *owner, const struct err *e)
{
	((struct rig *)owner)->closed = *e;
}

static void on_output(void *owner, UNUSED enum guest_stream stream,
		      struct slice data)
{
	((struct rig *)owner)->output += data.len;
}

static void on_exited(void *owner, const struct link_exit *exit)
{
	((struct rig *)owner)->exit = *exit;
}

static void on_input_taken(UNUSED void *owner, UNUSED size_t n)
{
}

static void on_done(UNUSED void *owner)
{
}

static void rig_init(struct rig *r)
{
	static const struct link_ops ops = {on_close};
	static const struct link_process_ops process_ops = {
		on_output, on_input_taken, NULL, on_exited, on_done};
	char *argv[] = {(char *)"true", NULL};
	struct guest_command command = {argv,
					.stdio = {STDIO_PIPE, STDIO_PIPE}};
	struct err e;
	int ends[2];

	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	*r = (struct rig){loop_new(), .guest = ends[1]};
	r->link = link_new(r->loop, ends[0], &ops, r);
	assert_return_code(
		link_spawn(r->link, &command, &process_ops, r, &r->process, &e),
		0);
	link_input(r->process, S("in"));
}

static void rig_fini(struct rig *r)
{
	link_process_free(r->process);
	link_free(r->link);
	loop_free(r->loop);
	close(r->guest);
}

static void say(struct rig *r, struct said frame)
{
	AUTO(buf_fini) struct buf out = buf_new(MIB);

	buf_be32(&out, (uint32_t)frame.body.len);
	buf_be16(&out, (uint16_t)(frame.type << 8));
	buf_put(&out, frame.body);
	assert_int_equal(send(r->guest, out.mem, buf_len(&out), MSG_NOSIGNAL),
			 buf_len(&out));
	loop_poll(r->loop);
	loop_poll(r->loop); /* a whole chunk takes two reads */
}

static void say_output(struct rig *r, size_t len)
{
	static const uint8_t zeroes[GUEST_CHUNK_MAX];
	AUTO(buf_fini) struct buf body = buf_new(MIB);

	buf_put(&body, S(ID "\1"));
	buf_be64(&body, r->output);
	buf_put(&body, slice_of(zeroes, len));
	say(r, (struct said){GUEST_OUTPUT, buf_slice(&body)});
}

TEST(a_frame_out_of_turn_closes_the_link)
{
	/* In each case, all frames are good but the last. */
	static const struct said cases[][5] = {
		{EXITED},
		{HELLO, HELLO},
		{FRAME(GUEST_HELLO, "\0\0\0\1")},
		{HELLO, FRAME(GUEST_PONG, "")},
		{HELLO, FRAME(GUEST_USAGE, OFFSET("\0") OFFSET("\0")
						   OFFSET("\0") OFFSET("\0"))},
		{HELLO, FRAME(GUEST_STARTED, ID ID),
		 FRAME(GUEST_STARTED, ID ID)},
		{HELLO, EXITED, FRAME(GUEST_STARTED, ID ID)},
		{HELLO, FRAME(99, "")},
		{HELLO, FRAME(GUEST_TRUSTED, "")},
		{HELLO, FRAME(GUEST_OUTPUT, "\0\0\0\2\1" OFFSET("\0") "x")},
		{HELLO, FRAME(GUEST_OUTPUT, ID "\0" OFFSET("\0") "x")},
		{HELLO, FRAME(GUEST_OUTPUT, ID "\2" OFFSET("\0") "x")},
		{HELLO, FRAME(GUEST_OUTPUT, ID "\4" OFFSET("\0") "x")},
		{HELLO, FRAME(GUEST_OUTPUT, ID "\1" OFFSET("\1") "x")},
		{HELLO, FRAME(GUEST_OUTPUT, ID "\1")},
		{HELLO, FRAME(GUEST_TAKEN, ID OFFSET("\3"))},
		{HELLO, FRAME(GUEST_TAKEN, ID OFFSET("\2")),
		 FRAME(GUEST_TAKEN, ID OFFSET("\1"))},
		{HELLO, FRAME(GUEST_MODES, ID "\1")},
		{HELLO, FRAME(GUEST_EXITED, ID "\6\0")},
		{HELLO, FRAME(GUEST_EXITED, ID "\2\0")},
		{HELLO, FRAME(GUEST_EXITED, ID "\2\200")},
		{HELLO, EXITED, EXITED},
		{HELLO, FRAME(GUEST_WANT_TRUST, "")},
		{HELLO, FRAME(GUEST_QUIET, "")},
		{HELLO, FRAME(GUEST_RESUMED, "\0\0\0\2")},
		{HELLO, FRAME(GUEST_DONE, ID)},
		{HELLO, EXITED, FRAME(GUEST_DONE, ID), FRAME(GUEST_DONE, ID)},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct rig r;

		rig_init(&r);
		for (const struct said *s = cases[i]; s->type != 0; s++) {
			assert_string_equal(r.closed.text, "");
			say(&r, *s);
		}
		if (r.closed.code != ERR_INVALID || r.output > 0)
			fail_msg("case %zu was accepted", i);
		rig_fini(&r);
	}
}

TEST(output_beyond_its_credit_closes_the_link)
{
	struct rig r;

	rig_init(&r);
	say(&r, (struct said)HELLO);
	for (size_t i = 0; i < 2 * GUEST_WINDOW / GUEST_CHUNK_MAX; i++) {
		if (r.output == GUEST_WINDOW)
			link_output_taken(r.process, STREAM_STDOUT, r.output);
		say_output(&r, GUEST_CHUNK_MAX);
	}
	assert_string_equal(r.closed.text, "");
	say_output(&r, 1);
	assert_contains(r.closed.text, "beyond its credit");
	assert_int_equal(r.output, 2 * GUEST_WINDOW);
	rig_fini(&r);
}

TEST(statuses_are_a_shells)
{
	static const struct {
		struct said frame;
		int status;
		const char *cause;
	} cases[] = {
		{FRAME(GUEST_EXITED, ID "\1\377"), 255, ""},
		{FRAME(GUEST_EXITED, ID "\2\11"), 137, ""},
		{FRAME(GUEST_EXITED, ID "\3\0gone"), 127, "gone"},
		{FRAME(GUEST_EXITED, ID "\4\0no\0more"), 126, "no"},
		{FRAME(GUEST_EXITED, ID "\5\0"), 125, ""},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct rig r;

		rig_init(&r);
		say(&r, (struct said)HELLO);
		say(&r, cases[i].frame);
		assert_int_equal(r.exit.status, cases[i].status);
		assert_string_equal(r.exit.cause, cases[i].cause);
		rig_fini(&r);
	}
}

TEST(only_a_silent_guest_has_hung)
{
	struct rig r;

	rig_init(&r);
	say(&r, (struct said)HELLO);
	link_expect_life(r.link, 4);
	/* Each pause is longer than its patience, as when we are stopped. */
	for (int i = 0; i < 10; i++) {
		usleep(5000);
		say(&r, (struct said)FRAME(GUEST_PONG, ""));
	}
	assert_string_equal(r.closed.text, "");
	loop_run(r.loop);
	assert_int_equal(r.closed.code, ERR_TIMEOUT);
	rig_fini(&r);
}

struct writer {
	struct link_process *process;
	size_t written;
};

static void write_on(void *owner, UNUSED size_t n)
{
	static const uint8_t zeroes[GUEST_CHUNK_MAX];
	struct writer *w = owner;

	for (size_t room; (room = link_input_room(w->process)) > 0;) {
		link_input(w->process, slice_of(zeroes, room));
		w->written += room;
	}
}

/* Reads all that is sent, and keeps the frames that are no input. */
static void catch_up(struct rig *r, struct buf *others)
{
	AUTO(buf_fini) struct buf in = buf_new(128 * MIB);
	uint8_t room[GUEST_CHUNK_MAX];

	for (ssize_t n = 1; n > 0;) {
		loop_poll(r->loop);
		n = recv(r->guest, room, sizeof(room), MSG_DONTWAIT);
		buf_put(&in, slice_of(room, (size_t)MAX(n, 0)));
	}
	for (struct reader all = rd_new(buf_slice(&in)); rd_more(&all);) {
		size_t len = rd_be32(&all);
		struct slice frame = rd_take(&all, 2 + len);

		if (frame.ptr[0] == LINK_SIGNAL || frame.ptr[0] == LINK_RESIZE)
			buf_put(others, frame);
	}
}

TEST(a_slow_guest_holds_up_writers_and_loses_nothing)
{
	static const struct link_process_ops ops = {.on_input_taken = write_on};
	char *argv[] = {(char *)"cat", NULL};
	struct guest_command command = {argv, .stdio = {STDIO_PIPE}};
	struct writer writers[200] = {0};
	AUTO(buf_fini) struct buf others = buf_new(MIB);
	struct rig r;
	struct err e;

	rig_init(&r);
	for (size_t i = 0; i < ARRAY_LEN(writers); i++) {
		assert_return_code(link_spawn(r.link, &command, &ops,
					      &writers[i], &writers[i].process,
					      &e),
				   0);
		write_on(&writers[i], 0);
	}
	for (unsigned short i = 0; i < 1000; i++) {
		link_resize(r.process, &(struct winsize){i == 999, i == 999});
		link_signal(r.process, SIGSTOP);
		link_signal(r.process, SIGCONT);
	}
	catch_up(&r, &others);
	assert_string_equal(r.closed.text, "");
	assert_true(buf_len(&others) < 32 &&
		    buf_slice(&others).ptr[0] == LINK_RESIZE);
	assert_true(slice_ends(buf_slice(&others),
			       S("\12\0" ID "\23\12\0" ID "\22")));
	for (size_t i = 0; i < ARRAY_LEN(writers); i++) {
		assert_int_equal(writers[i].written, GUEST_WINDOW);
		link_process_free(writers[i].process);
	}
	rig_fini(&r);
}

TEST(commands_that_a_guest_does_not_read_are_refused)
{
	static const struct link_process_ops ops = {0};
	AUTO(freep) char *word = xasprintf("%*s", (int)MIB, "");
	struct guest_command command = {(char *[]){word, NULL}};
	struct link_process *p;
	struct rig r;
	struct err e;

	rig_init(&r);
	while (link_spawn(r.link, &command, &ops, NULL, &p, &e) == 0)
		link_process_free(p);
	loop_poll(r.loop);
	assert_contains(e.text, "yet to read");
	assert_string_equal(r.closed.text, "");
	rig_fini(&r);
}

/* Whether the frames that have reached the guest since are of these types. */
static void assert_heard(struct rig *r, struct slice types)
{
	uint8_t room[4 * KIB];
	ssize_t n = recv(r->guest, room, sizeof(room), MSG_DONTWAIT);
	struct reader in = rd_new(slice_of(room, (size_t)MAX(n, 0)));

	for (size_t i = 0; i < types.len; i++) {
		uint32_t len = rd_be32(&in);

		assert_int_equal(rd_u8(&in), types.ptr[i]);
		rd_take(&in, 1 + len);
	}
	assert_true(rd_done(&in));
}

#define TYPES(...)                                                             \
	slice_of((uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

static void count_stop(void *arg, UNUSED const char *cause)
{
	++*(int *)arg;
}

TEST(a_quiesced_guest_hears_nothing_and_then_all_on_a_new_stream)
{
	struct rig r;
	int stops = 0, ends[2];

	rig_init(&r);
	say(&r, (struct said)HELLO);
	link_hold(r.link, true);
	link_quiesce(r.link, count_stop, &stops);
	for (size_t i = 0; i < GUEST_WINDOW / GUEST_CHUNK_MAX; i++)
		say_output(&r, GUEST_CHUNK_MAX);
	link_output_taken(r.process, STREAM_STDOUT, GUEST_WINDOW);
	link_signal(r.process, SIGINT);
	link_input_end(r.process);
	link_trust(r.link, S("bundle"));
	assert_int_equal(link_input_room(r.process), 0);
	say(&r, (struct said)FRAME(GUEST_QUIET, ""));
	assert_int_equal(stops, 1);
	assert_heard(&r,
		     TYPES(LINK_HELLO, LINK_SPAWN, LINK_INPUT, LINK_QUIESCE));

	link_disconnect(r.link);
	close(r.guest);
	assert_return_code(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
	r.guest = ends[1];
	link_reconnect(r.link, ends[0]);
	link_resume(r.link);
	assert_heard(&r, TYPES(LINK_RESUME, LINK_TRUST));
	link_hold(r.link, false);
	assert_heard(&r, TYPES(LINK_INPUT_END, LINK_SIGNAL, LINK_CREDIT));
	say(&r, (struct said)FRAME(GUEST_RESUMED, "\0\0\0\2"));
	say_output(&r, 1);
	assert_string_equal(r.closed.text, "");
	rig_fini(&r);
}

TEST(the_answer_to_an_abandoned_quiesce_is_not_taken_for_the_next)
{
	struct rig r;
	int stops = 0;

	rig_init(&r);
	say(&r, (struct said)HELLO);
	link_hold(r.link, true);
	link_quiesce(r.link, count_stop, &stops);
	link_resume(r.link);
	link_quiesce(r.link, count_stop, &stops);
	say(&r, (struct said)FRAME(GUEST_QUIET, ""));
	say(&r, (struct said)FRAME(GUEST_RESUMED, "\0\0\0\2"));
	assert_int_equal(stops, 0);
	say(&r, (struct said)FRAME(GUEST_QUIET, ""));
	assert_int_equal(stops, 1);
	rig_fini(&r);
}

TEST(a_held_guest_has_not_hung)
{
	struct rig r;

	rig_init(&r);
	link_hold(r.link, true);
	assert_false(timer_running(&r.link->hello_deadline));
	say(&r, (struct said)HELLO);
	link_expect_life(r.link, 4);
	for (int i = 0; i < 20; i++) {
		usleep(2000);
		loop_poll(r.loop);
	}
	assert_string_equal(r.closed.text, "");
	link_hold(r.link, false);
	loop_run(r.loop);
	assert_contains(r.closed.text, "has hung");
	rig_fini(&r);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_frame_out_of_turn_closes_the_link),
		cmocka_unit_test(output_beyond_its_credit_closes_the_link),
		cmocka_unit_test(statuses_are_a_shells),
		cmocka_unit_test(only_a_silent_guest_has_hung),
		cmocka_unit_test(a_held_guest_has_not_hung),
		cmocka_unit_test(
			a_quiesced_guest_hears_nothing_and_then_all_on_a_new_stream),
		cmocka_unit_test(
			the_answer_to_an_abandoned_quiesce_is_not_taken_for_the_next),
		cmocka_unit_test(
			a_slow_guest_holds_up_writers_and_loses_nothing),
		cmocka_unit_test(
			commands_that_a_guest_does_not_read_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
