/* A real keeper and its sandbox for each test, and calls on them. */
#pragma once

#include <errno.h>
#include <libgen.h>
#include <signal.h>

#include "sandbox/resident.h"
#include "unit/in_scratch.h"

#define NO_NETWORK "{\"egress\": {\"default_action\": \"deny\"}}"
#define SH(script) ((char *const *)(const char *[]){"sh", "-c", script, NULL})
#define sandbox_test(name) cmocka_unit_test_setup_teardown(name, enter, leave)
#define UNTIL(condition)                                                       \
	while (!(condition))                                                   \
	turn()

struct life {
	struct resident_watch *watch;
	bool running, ended;
	struct resident_status status;
};

struct call {
	struct resident_call *call;
	bool done, failed, attached, exited, drained;
	struct err e;
	uint32_t pid;
	enum resident_resync resync;
	uint64_t seq; /* the last */
	uint64_t kept;
	struct buf text[3];
	struct resident_exit exit;
	size_t listed;
	enum resident_phase phase; /* of the last one listed */
};

static struct spec spec;
static struct resident sandbox;
static struct life life;
static pid_t keeper;
static uint64_t began_ms, patience_ms = 25000;

static inline void turn(void)
{
	usleep(1000);
	loop_poll(sandbox.loop);
	assert_true(loop_now_ms(sandbox.loop) - began_ms < patience_ms);
}

static inline void on_running(void *owner, const struct resident_status *s)
{
	struct life *l = owner;

	l->running = true;
	l->status = *s;
}

static inline void on_change(void *owner, const struct resident_status *s)
{
	((struct life *)owner)->status = *s;
}

static inline void on_end(void *owner, const struct resident_status *s)
{
	struct life *l = owner;

	resident_watch_free(TAKE(l->watch));
	l->ended = true;
	l->status = *s;
}

static inline void follow(struct life *l, struct resident_launch *launch)
{
	static const struct resident_watch_ops ops = {on_running, on_end,
						      on_change};

	*l = (struct life){0};
	l->watch = resident_watch(&sandbox, launch, &ops, l);
}

/* Returns whether a keeper was started. */
static inline bool start(struct life *l)
{
	struct resident_launch launch;
	struct err e;

	sandbox.incarnation = spec.incarnation;
	if (resident_start(sandbox.home, &spec, &launch, &e) < 0)
		fail_msg("%s", e.text);
	bool started = launch.fd >= 0;
	if (started)
		keeper = launch.keeper.pid;
	follow(l, &launch);
	return started;
}

static inline int enter(UNUSED void **state)
{
	struct err e;

	/* The environment stays: keepers need the sanitizers' options. */
	scratch = scratch_new();
	spec_init(&spec);
	spec.policy = S(NO_NETWORK);
	if (home_open_at(scratch, &spec.settings.home, &e) < 0 ||
	    folder_new_id(spec.id, &e) < 0)
		return -1;
	sandbox = (struct resident){loop_new(), spec.settings.home.fd, spec.id};
	began_ms = loop_now_ms(sandbox.loop);
	life = (struct life){0};
	return 0;
}

static inline void check_log(void)
{
	AUTO(freep) char *path = xasprintf("ended/%s/" FOLDER_LOG, spec.id);
	AUTO(buf_fini) struct buf log = buf_new(MIB);
	struct err e;

	assert_return_code(file_read(sandbox.home, path, &log, &e), 0);
	if (slice_holds(buf_slice(&log), S("Sanitizer")) ||
	    slice_holds(buf_slice(&log), S("runtime error")))
		fail_msg("%.*s", SLICE_FMT(buf_slice(&log)));
}

static inline int leave(void **state)
{
	began_ms = loop_now_ms(sandbox.loop);
	if (life.watch != NULL)
		resident_stop(life.watch);
	UNTIL(life.watch == NULL);
	check_log();
	loop_free(sandbox.loop);
	spec_fini(&spec);
	return leave_scratch(state);
}

static inline void on_done(void *owner, const struct err *e)
{
	struct call *c = owner;

	resident_call_free(TAKE(c->call));
	c->done = true;
	c->failed = e != NULL;
	if (e != NULL)
		c->e = *e;
}

static inline void on_attached(void *owner)
{
	((struct call *)owner)->attached = true;
}

static inline void on_started(void *owner, uint32_t pid)
{
	((struct call *)owner)->pid = pid;
}

static inline void on_resync(void *owner, enum resident_resync why,
			     uint64_t after)
{
	struct call *c = owner;

	c->resync = why;
	c->seq = after;
}

static inline void on_output(void *owner, enum guest_stream stream,
			     uint64_t seq, struct slice data)
{
	struct call *c = owner;

	assert_int_equal(seq, ++c->seq);
	buf_put(&c->text[stream], data);
}

static inline void on_exited(void *owner, const struct resident_exit *exit)
{
	struct call *c = owner;

	c->exited = true;
	c->exit = *exit;
}

static inline void on_drain(void *owner)
{
	((struct call *)owner)->drained = true;
}

static inline void on_kept(void *owner, uint64_t total)
{
	((struct call *)owner)->kept = total;
}

static inline void on_process(void *owner, const struct resident_process *p)
{
	struct call *c = owner;

	c->listed++;
	c->phase = p->phase;
}

static const struct resident_stream_ops stream_ops = {
	on_attached, on_started, on_resync, on_output,
	on_exited,   on_done,	 on_drain,  on_kept,
};

static inline void call_fini(struct call *c)
{
	resident_call_free(c->call);
	for (size_t i = 0; i < ARRAY_LEN(c->text); i++)
		buf_fini(&c->text[i]);
	*c = (struct call){
		.text = {buf_new(0), buf_new(64 * MIB), buf_new(MIB)}};
}

#define CALL(name) AUTO(call_fini) struct call name = {0}

static inline struct slice out(const struct call *c)
{
	return buf_slice(&c->text[STREAM_STDOUT]);
}

static inline void succeeds(struct call *c)
{
	UNTIL(c->done);
	if (c->failed)
		fail_msg("%s", c->e.text);
}

static inline void fails(struct call *c, enum err_code code)
{
	UNTIL(c->done);
	assert_true(c->failed);
	assert_int_equal(c->e.code, code);
}

static inline void reserve(const char *session, struct resident_command command)
{
	CALL(c);

	c.call = resident_reserve(&sandbox, session, &command, on_done, &c);
	succeeds(&c);
}

static inline void attach(struct call *c, struct resident_attach how)
{
	call_fini(c);
	c->seq = how.after;
	c->call = resident_attach(&sandbox, &how, &stream_ops, c);
}

static inline void run(struct call *c, struct resident_command command)
{
	call_fini(c);
	c->call = resident_pipe(&sandbox, &command, &stream_ops, c);
}

static inline struct call list(const char *session)
{
	struct call c = {0};

	c.call = resident_list(&sandbox, &(struct resident_query){session},
			       on_process, on_done, &c);
	UNTIL(c.done);
	return c;
}

static inline bool holds(const char *script)
{
	CALL(c);

	run(&c, (struct resident_command){SH(script)});
	succeeds(&c);
	return c.exit.status == 0;
}

/* We run from BUILD/tests/unit, and look for helpers in ../libexec/airlock. */
static inline int find_programs(UNUSED void **state)
{
	AUTO(freep) char *self = realpath("/proc/self/exe", NULL);

	if (chdir(dirname(dirname(self))) < 0)
		return -1;
	mkdir("libexec", 0755);
	return symlink("../..", "libexec/airlock") < 0 && errno != EEXIST;
}
