#include "guest/session.h"

#include "base/mem.h"
#include "guest/files.h"
#include "guest/hold.h"
#include "guest/machine.h"
#include "guest/process.h"
#include "guest/roots.h"
#include "guest/usage.h"

enum phase {
	PHASE_NEW = 1,
	PHASE_GREETED = 2,
	PHASE_BOUND = 4,
	PHASE_QUIET = 8, /* in place of either, from QUIESCE to RESUME */
};

struct session {
	struct loop *loop;
	struct outbox outbox;
	struct roots roots;
	enum phase phase;
	bool paused, frozen, failed;
	struct environment environment;
	struct arena arena; /* holds the environment */
	struct process_list processes;
};

static struct process *find_process(const struct session *s, uint32_t id)
{
	struct process *p;

	LIST_FOREACH(p, &s->processes, entry)
		if (p->uplink.id == id)
			return p;
	return NULL;
}

static size_t count_processes(const struct session *s)
{
	const struct process *p;
	size_t n = 0;

	LIST_FOREACH(p, &s->processes, entry)
		n++;
	return n;
}

/* Reads a frame's id. NULL if that process is done, or the frame is short. */
static struct process *named_process(const struct session *s, struct frame *f)
{
	return find_process(s, rd_be32(&f->body));
}

static enum guest_stream read_stream(struct frame *f)
{
	uint8_t stream = rd_u8(&f->body);

	if (stream == STREAM_STDIN || stream >= STREAM_COUNT)
		f->body.bad = true;
	return stream;
}

static int on_hello(struct session *s, struct frame *f, struct err *e)
{
	uint32_t version = rd_be32(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	/* A newer keeper has our version, and knows whether it can go on. */
	if (version < GUEST_VERSION)
		return err_set(e, ERR_INVALID,
			       "the keeper speaks version %u, not %u", version,
			       GUEST_VERSION);
	s->phase = PHASE_GREETED;
	return 0;
}

static int on_bind(struct session *s, struct frame *f, struct err *e)
{
	struct slice name = rd_str8(&f->body);

	arena_fini(&s->arena);
	s->environment.bound = guest_get_list(&f->body, &s->arena);
	if (frame_done(f, e) < 0)
		return -1;
	s->phase = PHASE_BOUND;
	return launch_name_host(name, e);
}

static int on_files(struct session *s, struct frame *f, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	char *const *files = guest_get_list(&f->body, &arena);

	if (frame_done(f, e) < 0)
		return -1;
	for (; *files != NULL; files++) {
		struct slice file = slice_str(*files);

		s->environment.has_tools |= slice_starts(file, S(GUEST_TOOLS));
		if (files_place(s->roots.trust.root, file, e) < 0)
			return -1;
	}
	return 0;
}

static int on_trust(struct session *s, struct frame *f, struct err *e)
{
	if (roots_give(&s->roots, rd_rest(&f->body), e) < 0)
		return err_wrap(e, "set up trust");
	s->environment.trusting = true;
	outbox_send(&s->outbox, GUEST_TRUSTED, S(""));
	return 0;
}

static int on_trust_later(struct session *s, struct frame *f, struct err *e)
{
	if (frame_done(f, e) < 0)
		return -1;
	if (s->environment.trusting)
		return err_set(e, ERR_INVALID, "trust is set up already");
	if (roots_promise(&s->roots, e) < 0)
		return err_wrap(e, "set up trust");
	s->environment.trusting = true;
	return 0;
}

static int on_trust_failed(struct session *s, struct frame *f, struct err *e)
{
	roots_withhold(&s->roots);
	return frame_done(f, e);
}

/* After a process has been started, or has ended. */
static void note_restoring(struct session *s)
{
	const struct process *p;

	s->roots.restoring = false;
	LIST_FOREACH(p, &s->processes, entry)
		s->roots.restoring |= p->restores_root && p->child.pid > 0;
}

static int on_spawn(struct session *s, struct frame *f, struct err *e)
{
	AUTO(arena_fini) struct arena arena = {0};
	struct uplink uplink = {s->loop, &s->outbox, rd_be32(&f->body)};
	struct guest_command command;

	guest_get_command(&f->body, &arena, &command);
	if (frame_done(f, e) < 0)
		return -1;
	command.service = f->type == LINK_SERVE;
	if (find_process(s, uplink.id) != NULL)
		return err_set(e, ERR_INVALID, "id %u is in use", uplink.id);
	if (count_processes(s) == GUEST_PROCESSES_MAX)
		return err_set(e, ERR_LIMIT, "too many commands");
	roots_catch_up(&s->roots);
	process_spawn(&s->processes, uplink, &command, &s->environment);
	s->roots.in_use = true;
	note_restoring(s);
	return 0;
}

static int on_input(struct session *s, struct frame *f, struct err *e)
{
	struct process *p = named_process(s, f);
	uint64_t offset = rd_be64(&f->body);
	struct slice data = rd_rest(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	return p != NULL ? input_write(&p->input, offset, data, e) : 0;
}

static int on_input_end(struct session *s, struct frame *f, struct err *e)
{
	struct process *p = named_process(s, f);

	if (frame_done(f, e) < 0)
		return -1;
	if (p != NULL)
		input_end(&p->input);
	return 0;
}

static int on_credit(struct session *s, struct frame *f, struct err *e)
{
	struct process *p = named_process(s, f);
	enum guest_stream stream = read_stream(f);
	uint64_t limit = rd_be64(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	return p != NULL ? process_credit(p, stream, limit, e) : 0;
}

static int on_close(struct session *s, struct frame *f, struct err *e)
{
	struct process *p = named_process(s, f);
	enum guest_stream stream = read_stream(f);

	if (frame_done(f, e) < 0)
		return -1;
	if (p != NULL)
		process_close(p, stream);
	return 0;
}

static int on_resize(struct session *s, struct frame *f, struct err *e)
{
	struct process *p = named_process(s, f);
	struct winsize size = guest_get_size(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	if (p != NULL)
		process_resize(p, &size);
	return 0;
}

static int on_signal(struct session *s, struct frame *f, struct err *e)
{
	struct process *p = named_process(s, f);
	uint8_t signo = rd_u8(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	if (p != NULL)
		launch_signal(&p->child, signo);
	return 0;
}

static int on_pause(struct session *s, struct frame *f, struct err *e)
{
	bool paused = rd_u8(&f->body) != 0;

	if (frame_done(f, e) < 0)
		return -1;
	if (paused && !s->paused && hold_take(e) < 0)
		return -1;
	if (!paused && s->paused)
		hold_release();
	s->paused = paused;
	return 0;
}

static int on_ping(struct session *s, struct frame *f, struct err *e)
{
	outbox_send(&s->outbox, GUEST_PONG, S(""));
	return frame_done(f, e);
}

static int on_measure(struct session *s, struct frame *f, struct err *e)
{
	struct guest_usage usage = usage_measure();
	uint8_t room[sizeof(usage)];
	struct buf body = buf_over(room, sizeof(room));

	buf_be64(&body, usage.memory_bytes);
	buf_be64(&body, usage.tasks);
	buf_be64(&body, usage.cpu_usec);
	buf_be64(&body, usage.connections);
	outbox_send(&s->outbox, GUEST_USAGE, buf_slice(&body));
	return frame_done(f, e);
}

static int on_quiesce(struct session *s, struct frame *f, struct err *e)
{
	struct err why;

	if (frame_done(f, e) < 0)
		return -1;
	if (s->frozen)
		return err_set(e, ERR_INVALID, "it has not been thawed");
	s->frozen = true;
	outbox_send(&s->outbox, GUEST_QUIET,
		    machine_quiesce(&why) < 0 ? slice_str(why.text) : S(""));
	s->outbox.quiet = true;
	return 0;
}

static void send_version(struct session *s, enum guest_frame type)
{
	uint8_t room[4];
	struct buf body = buf_over(room, sizeof(room));

	buf_be32(&body, GUEST_VERSION);
	channel_send(s->outbox.channel, (uint8_t)type, buf_slice(&body));
}

static int on_clock(UNUSED struct session *s, struct frame *f, struct err *e)
{
	uint64_t unix_ns = rd_be64(&f->body);

	return frame_done(f, e) < 0 ? -1 : machine_set_clock(unix_ns, e);
}

static int on_resume(struct session *s, struct frame *f, struct err *e)
{
	struct slice seed = rd_take(&f->body, GUEST_SEED_LEN);

	if (on_clock(s, f, e) < 0 || machine_resume(seed, e) < 0)
		return -1;
	send_version(s, GUEST_RESUMED);
	outbox_flush(&s->outbox);
	return 0;
}

static int on_thaw(struct session *s, struct frame *f, struct err *e)
{
	if (frame_done(f, e) < 0)
		return -1;
	s->frozen = false;
	machine_thaw();
	return 0;
}

static int on_renew(UNUSED struct session *s, struct frame *f, struct err *e)
{
	if (frame_done(f, e) < 0)
		return -1;
	machine_renew();
	return 0;
}

static const struct {
	unsigned phases; /* in which it is allowed */
	int (*handle)(struct session *s, struct frame *f, struct err *e);
} requests[] = {
	[LINK_HELLO] = {PHASE_NEW, on_hello},
	[LINK_BIND] = {PHASE_GREETED | PHASE_BOUND, on_bind},
	[LINK_TRUST] = {PHASE_GREETED | PHASE_BOUND, on_trust},
	[LINK_SPAWN] = {PHASE_BOUND, on_spawn},
	[LINK_INPUT] = {PHASE_BOUND, on_input},
	[LINK_INPUT_END] = {PHASE_BOUND, on_input_end},
	[LINK_CREDIT] = {PHASE_BOUND, on_credit},
	[LINK_CLOSE] = {PHASE_BOUND, on_close},
	[LINK_RESIZE] = {PHASE_BOUND, on_resize},
	[LINK_SIGNAL] = {PHASE_BOUND, on_signal},
	[LINK_TRUST_LATER] = {PHASE_GREETED | PHASE_BOUND, on_trust_later},
	[LINK_TRUST_FAILED] = {PHASE_GREETED | PHASE_BOUND, on_trust_failed},
	[LINK_PAUSE] = {PHASE_BOUND, on_pause},
	[LINK_SERVE] = {PHASE_BOUND, on_spawn},
	[LINK_PING] = {PHASE_GREETED | PHASE_BOUND, on_ping},
	[LINK_MEASURE] = {PHASE_BOUND, on_measure},
	[LINK_QUIESCE] = {PHASE_GREETED | PHASE_BOUND, on_quiesce},
	[LINK_RESUME] = {PHASE_QUIET, on_resume},
	[LINK_THAW] = {PHASE_GREETED | PHASE_BOUND, on_thaw},
	[LINK_CLOCK] = {PHASE_GREETED | PHASE_BOUND, on_clock},
	[LINK_RENEW] = {PHASE_GREETED | PHASE_BOUND, on_renew},
	[LINK_FILES] = {PHASE_BOUND, on_files},
};

static int on_frame(void *owner, struct frame *f, struct err *e)
{
	struct session *s = owner;
	enum phase phase = s->outbox.quiet ? PHASE_QUIET : s->phase;

	if (!(requests[f->type].phases & phase))
		err_fill(e, ERR_INVALID, "frame %u is out of turn", f->type);
	else if (requests[f->type].handle(s, f, e) == 0)
		return 0;
	s->failed = true;
	channel_send(s->outbox.channel, GUEST_FAILED, slice_str(e->text));
	return -1;
}

static void open_channel(struct session *s, int stream);

static void on_channel_close(void *owner, UNUSED const struct err *e)
{
	struct session *s = owner;
	int stream = s->outbox.quiet && !s->failed ? machine_reconnect() : -1;

	if (stream < 0)
		loop_stop(s->loop);
	else
		open_channel(s, stream);
}

static const struct frame_rule rules[] = {
	{LINK_HELLO, .on_frame = on_frame},
	{LINK_BIND, .on_frame = on_frame},
	{LINK_TRUST, .on_frame = on_frame},
	{LINK_SPAWN, .on_frame = on_frame},
	{LINK_INPUT, .on_frame = on_frame},
	{LINK_INPUT_END, .on_frame = on_frame},
	{LINK_CREDIT, .on_frame = on_frame},
	{LINK_CLOSE, .on_frame = on_frame},
	{LINK_RESIZE, .on_frame = on_frame},
	{LINK_SIGNAL, .on_frame = on_frame},
	{LINK_TRUST_LATER, .on_frame = on_frame},
	{LINK_TRUST_FAILED, .on_frame = on_frame},
	{LINK_PAUSE, .on_frame = on_frame},
	{LINK_SERVE, .on_frame = on_frame},
	{LINK_PING, .on_frame = on_frame},
	{LINK_MEASURE, .on_frame = on_frame},
	{LINK_QUIESCE, .on_frame = on_frame},
	{LINK_RESUME, .on_frame = on_frame},
	{LINK_THAW, .on_frame = on_frame},
	{LINK_CLOCK, .on_frame = on_frame},
	{LINK_RENEW, .on_frame = on_frame},
	{LINK_FILES, .on_frame = on_frame},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = GUEST_INPUT_MAX,
	.max_queue = OUTBOX_MAX,
	.on_close = on_channel_close,
};

static void open_channel(struct session *s, int stream)
{
	channel_free(s->outbox.channel);
	s->outbox.channel = channel_new(s->loop, stream, &channel_ops, s);
}

struct session *session_new(struct loop *loop, int stream, int root)
{
	struct session *s = NEW(struct session);

	s->loop = loop;
	roots_init(&s->roots, loop, &s->outbox, root);
	s->phase = PHASE_NEW;
	s->outbox.waiting = buf_new(OUTBOX_MAX);
	open_channel(s, stream);
	LIST_INIT(&s->processes);
	send_version(s, GUEST_HELLO);
	return s;
}

void session_free(struct session *s)
{
	while (!LIST_EMPTY(&s->processes))
		process_free(LIST_FIRST(&s->processes));
	roots_fini(&s->roots);
	channel_free(s->outbox.channel);
	buf_fini(&s->outbox.waiting);
	arena_fini(&s->arena);
	free(s);
}

void session_want_trust(struct session *s)
{
	roots_ask(&s->roots);
}

void session_reaped(struct session *s, pid_t pid, int status)
{
	struct process *p;

	LIST_FOREACH(p, &s->processes, entry) {
		if (p->child.pid == pid) {
			process_exited(p, status);
			note_restoring(s);
			roots_catch_up(&s->roots);
			return;
		}
	}
}
