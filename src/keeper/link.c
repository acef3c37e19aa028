#include "keeper/link.h"

#include <signal.h>
#include <stdio.h>

#include "base/mem.h"
#include "base/units.h"
#include "wire/channel.h"

#define HELLO_TIMEOUT_MS 30000
#define PINGS_MAX 4 /* unanswered */
#define SMALL_FRAME_SIZE 16
/*
 * Of what the guest has yet to read. Past the first, only commands are added.
 */
#define BACKLOG_CONGESTED MIB
#define BACKLOG_COMMANDS (2 * GUEST_INPUT_MAX)

struct link {
	const struct link_ops *ops;
	void *owner;
	struct channel *channel; /* NULL once closed */
	bool congested;		 /* until the channel has drained */
	struct timer hello_deadline;
	bool greeted;
	unsigned bundles_pending;
	void (*on_trust_wanted)(void *arg); /* while the guest may ask */
	void *trust_arg;
	void (*on_usage)(void *arg, const struct guest_usage *u); /* if asked */
	void *usage_arg;
	struct timer ping;
	uint64_t patience_ms;
	unsigned silent_pings;
	uint32_t last_id;
	size_t nprocesses;
	TAILQ_HEAD(, link_process) processes;
};

struct link_output {
	bool exists, closed;
	uint64_t received, taken, granted;
};

struct link_process {
	TAILQ_ENTRY(link_process) entry;
	struct link *link; /* NULL once done */
	/* NULL once its owner has freed it: we still await the guest's DONE. */
	const struct link_process_ops *ops;
	void *owner;
	uint32_t id;
	bool started, exited;
	uint64_t input_sent, input_taken;
	struct link_output output[STREAM_COUNT];
	/* Held back while the link is congested. */
	bool resized;
	struct winsize size;
	uint8_t signals[NSIG]; /* in order, and each once */
	size_t nsignals;
};

static void send_frame(struct link *l, enum link_frame type, struct slice body)
{
	if (l == NULL || l->channel == NULL)
		return;
	channel_send(l->channel, (uint8_t)type, body);
	l->congested |= channel_backlog(l->channel) > BACKLOG_CONGESTED;
}

static bool must_wait(const struct link_process *p)
{
	return p->link != NULL && p->link->congested;
}

static void close_link(struct link *l, const struct err *e)
{
	channel_free(TAKE(l->channel));
	timer_stop(&l->hello_deadline);
	timer_stop(&l->ping);
	l->ops->on_close(l->owner, e);
}

static void unlink_process(struct link_process *p)
{
	TAILQ_REMOVE(&p->link->processes, p, entry);
	TAKE(p->link)->nprocesses--;
}

/* Reads a frame's id. No process has one before the handshake. */
static struct link_process *named_process(struct link *l, struct frame *f)
{
	uint32_t id = rd_be32(&f->body);
	struct link_process *p;

	l->silent_pings = 0; /* a PONG may be behind much output */
	TAILQ_FOREACH(p, &l->processes, entry)
		if (l->greeted && p->id == id)
			return p;
	return NULL;
}

static int out_of_turn(const struct frame *f, struct err *e)
{
	return err_set(e, ERR_INVALID, "frame %u is malformed or out of turn",
		       f->type);
}

/* The text is cut to fit, and ends at any NUL. */
static void read_text(struct frame *f, char *out, size_t size)
{
	struct slice text = slice_head(rd_rest(&f->body), size - 1);

	snprintf(out, size, "%.*s", SLICE_FMT(text));
}

static int on_hello(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;
	uint32_t version = rd_be32(&f->body);

	if (l->greeted || !rd_done(&f->body))
		return out_of_turn(f, e);
	if (version != GUEST_VERSION)
		return err_set(
			e, ERR_INVALID,
			"it speaks version %u, not %u; reinstall airlock",
			version, GUEST_VERSION);
	l->greeted = true;
	timer_stop(&l->hello_deadline);
	return 0;
}

static int on_failed(UNUSED void *owner, struct frame *f, struct err *e)
{
	char text[512];

	read_text(f, text, sizeof(text));
	return err_set(e, ERR_FAILED, "%s", text);
}

static int on_trusted(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (!l->greeted || l->bundles_pending == 0 || !rd_done(&f->body))
		return out_of_turn(f, e);
	if (--l->bundles_pending == 0 && l->ops->on_trusted != NULL)
		l->ops->on_trusted(l->owner);
	return 0;
}

static int on_want_trust(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (!l->greeted || l->on_trust_wanted == NULL || !rd_done(&f->body))
		return out_of_turn(f, e);
	TAKE(l->on_trust_wanted)(l->trust_arg);
	return 0;
}

static int on_pong(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;

	if (!l->greeted || l->patience_ms == 0 || !rd_done(&f->body))
		return out_of_turn(f, e);
	l->silent_pings = 0;
	return 0;
}

static int on_usage(void *owner, struct frame *f, struct err *e)
{
	struct link *l = owner;
	struct guest_usage usage;

	usage.memory_bytes = rd_be64(&f->body);
	usage.tasks = rd_be64(&f->body);
	usage.cpu_usec = rd_be64(&f->body);
	usage.connections = rd_be64(&f->body);
	if (!l->greeted || l->on_usage == NULL || !rd_done(&f->body))
		return out_of_turn(f, e);
	TAKE(l->on_usage)(l->usage_arg, &usage);
	return 0;
}

static int on_started(void *owner, struct frame *f, struct err *e)
{
	struct link_process *p = named_process(owner, f);
	uint32_t pid = rd_be32(&f->body);

	if (p == NULL || !rd_done(&f->body) || p->started || p->exited)
		return out_of_turn(f, e);
	p->started = true;
	if (p->ops != NULL && p->ops->on_started != NULL)
		p->ops->on_started(p->owner, pid);
	return 0;
}

static int on_output(void *owner, struct frame *f, struct err *e)
{
	struct link_process *p = named_process(owner, f);
	uint8_t stream = rd_u8(&f->body);
	uint64_t offset = rd_be64(&f->body);
	struct slice data = rd_rest(&f->body);

	if (p == NULL || f->body.bad || stream >= STREAM_COUNT)
		return out_of_turn(f, e);
	struct link_output *out = &p->output[stream];
	if (!out->exists || offset != out->received)
		return out_of_turn(f, e);
	if (data.len > out->granted - out->received)
		return err_set(e, ERR_LIMIT, "output beyond its credit");
	out->received += data.len;
	if (p->ops != NULL && !out->closed)
		p->ops->on_output(p->owner, stream, data);
	return 0;
}

static int on_taken(void *owner, struct frame *f, struct err *e)
{
	struct link_process *p = named_process(owner, f);
	uint64_t offset = rd_be64(&f->body);

	if (p == NULL || !rd_done(&f->body) || offset < p->input_taken ||
	    offset > p->input_sent)
		return out_of_turn(f, e);
	size_t n = offset - p->input_taken;
	p->input_taken = offset;
	if (p->ops != NULL)
		p->ops->on_input_taken(p->owner, n);
	return 0;
}

static int on_modes(void *owner, struct frame *f, struct err *e)
{
	struct link_process *p = named_process(owner, f);
	uint8_t modes = rd_u8(&f->body);

	if (p == NULL || !rd_done(&f->body) || (modes & ~MODES_USUAL) != 0 ||
	    !p->output[STREAM_TERMINAL].exists)
		return out_of_turn(f, e);
	if (p->ops != NULL)
		p->ops->on_modes(p->owner, modes);
	return 0;
}

/* -1 if there is no such end. */
static int shell_status(uint8_t end, uint8_t value)
{
	switch (end) {
	case END_EXITED:
		return value;
	case END_KILLED:
		return value > 0 && value < NSIG ? 128 + value : -1;
	case END_NOT_STARTED:
		return 125;
	case END_NOT_EXECUTABLE:
		return 126;
	case END_NOT_FOUND:
		return 127;
	default:
		return -1;
	}
}

static int on_exited(void *owner, struct frame *f, struct err *e)
{
	struct link_process *p = named_process(owner, f);
	uint8_t end = rd_u8(&f->body);
	struct link_exit exit = {.status = shell_status(end, rd_u8(&f->body))};

	read_text(f, exit.cause, sizeof(exit.cause));
	if (p == NULL || f->body.bad || p->exited || exit.status < 0)
		return out_of_turn(f, e);
	exit.end = end;
	p->exited = true;
	if (p->ops != NULL)
		p->ops->on_exit(p->owner, &exit);
	return 0;
}

static int on_done(void *owner, struct frame *f, struct err *e)
{
	struct link_process *p = named_process(owner, f);

	if (p == NULL || !rd_done(&f->body) || !p->exited)
		return out_of_turn(f, e);
	unlink_process(p);
	if (p->ops != NULL)
		p->ops->on_done(p->owner);
	else
		free(p);
	return 0;
}

static void on_channel_close(void *owner, const struct err *e)
{
	struct err why;

	if (e == NULL) {
		err_fill(&why, ERR_UNAVAILABLE,
			 "the sandbox's first process has ended");
	} else {
		why = *e;
		err_prefix(&why, "the sandbox's first process");
	}
	close_link(owner, &why);
}

static void send_held(struct link_process *p)
{
	size_t n = TAKE_LEAVING(p->nsignals, 0);
	uint8_t signals[NSIG];

	memcpy(signals, p->signals, n);
	if (TAKE_LEAVING(p->resized, false))
		link_resize(p, &p->size);
	for (size_t i = 0; i < n; i++)
		link_signal(p, signals[i]);
}

/* Whoever has been served goes last, so that no writer starves another. */
static void on_drain(void *owner)
{
	struct link *l = owner;
	struct link_process *p;

	if (!TAKE_LEAVING(l->congested, false))
		return;
	TAILQ_FOREACH(p, &l->processes, entry)
		send_held(p);
	for (size_t i = 0; i < l->nprocesses && !l->congested; i++) {
		p = TAILQ_FIRST(&l->processes);
		TAILQ_REMOVE(&l->processes, p, entry);
		TAILQ_INSERT_TAIL(&l->processes, p, entry);
		if (p->ops != NULL)
			p->ops->on_input_taken(p->owner, 0);
	}
}

static void on_hello_deadline(struct timer *t)
{
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "the sandbox did not start in %d seconds",
		 HELLO_TIMEOUT_MS / 1000);
	close_link(CONTAINER_OF(t, struct link, hello_deadline), &e);
}

/* Counts pings, not time: we may ourselves have been stopped for a while. */
static void on_ping_due(struct timer *t)
{
	struct link *l = CONTAINER_OF(t, struct link, ping);
	char patience[UNITS_TEXT_SIZE];
	struct err e;

	if (l->greeted && l->silent_pings++ == PINGS_MAX) {
		err_fill(&e, ERR_TIMEOUT,
			 "the sandbox has hung: it has not answered for %s",
			 units_format_duration(l->patience_ms, patience));
		close_link(l, &e);
		return;
	}
	if (l->greeted)
		send_frame(l, LINK_PING, S(""));
	timer_start(t, l->patience_ms / PINGS_MAX);
}

static const struct frame_rule rules[] = {
	{GUEST_HELLO, .on_frame = on_hello},
	{GUEST_FAILED, .on_frame = on_failed},
	{GUEST_TRUSTED, .on_frame = on_trusted},
	{GUEST_OUTPUT, .on_frame = on_output},
	{GUEST_TAKEN, .on_frame = on_taken},
	{GUEST_MODES, .on_frame = on_modes},
	{GUEST_EXITED, .on_frame = on_exited},
	{GUEST_DONE, .on_frame = on_done},
	{GUEST_WANT_TRUST, .on_frame = on_want_trust},
	{GUEST_STARTED, .on_frame = on_started},
	{GUEST_PONG, .on_frame = on_pong},
	{GUEST_USAGE, .on_frame = on_usage},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = GUEST_FRAME_MAX,
	.max_queue = 4 * GUEST_INPUT_MAX,
	.on_close = on_channel_close,
	.on_drain = on_drain,
};

struct link *link_new(struct loop *loop, int fd, const struct link_ops *ops,
		      void *owner)
{
	struct link *l = NEW(struct link);
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf hello = buf_over(room, sizeof(room));

	l->ops = ops;
	l->owner = owner;
	l->channel = channel_new(loop, fd, &channel_ops, l);
	TAILQ_INIT(&l->processes);
	timer_init(&l->hello_deadline, loop, on_hello_deadline);
	timer_init(&l->ping, loop, on_ping_due);
	timer_start(&l->hello_deadline, HELLO_TIMEOUT_MS);
	buf_be32(&hello, GUEST_VERSION);
	send_frame(l, LINK_HELLO, buf_slice(&hello));
	return l;
}

void link_free(struct link *l)
{
	if (l == NULL)
		return;
	for (struct link_process *p = TAILQ_FIRST(&l->processes), *next;
	     p != NULL; p = next) {
		next = TAILQ_NEXT(p, entry);
		REQUIRE(p->ops == NULL);
		free(p);
	}
	channel_free(l->channel);
	timer_stop(&l->hello_deadline);
	timer_stop(&l->ping);
	free(l);
}

int link_bind(struct link *l, const char *hostname, char *const *env,
	      struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(GUEST_INPUT_MAX);

	buf_str8(&body, slice_str(hostname));
	guest_put_list(&body, env);
	if (body.bad)
		return err_set(e, ERR_LIMIT,
			       "the host name or environment is too long");
	send_frame(l, LINK_BIND, buf_slice(&body));
	return 0;
}

void link_trust(struct link *l, struct slice bundle)
{
	l->bundles_pending++;
	send_frame(l, LINK_TRUST, bundle);
}

void link_trust_later(struct link *l, void (*on_wanted)(void *arg), void *arg)
{
	l->on_trust_wanted = on_wanted;
	l->trust_arg = arg;
	send_frame(l, LINK_TRUST_LATER, S(""));
}

void link_trust_failed(struct link *l)
{
	send_frame(l, LINK_TRUST_FAILED, S(""));
}

void link_expect_life(struct link *l, uint64_t patience_ms)
{
	l->patience_ms = patience_ms;
	timer_start(&l->ping, patience_ms / PINGS_MAX);
}

void link_measure(struct link *l,
		  void (*on_answer)(void *arg, const struct guest_usage *u),
		  void *arg)
{
	if (l->on_usage == NULL)
		send_frame(l, LINK_MEASURE, S(""));
	l->on_usage = on_answer;
	l->usage_arg = arg;
}

int link_spawn(struct link *l, const struct guest_command *command,
	       const struct link_process_ops *ops, void *owner,
	       struct link_process **out, struct err *e)
{
	AUTO(buf_fini) struct buf body = buf_new(GUEST_INPUT_MAX);

	if (l->nprocesses == GUEST_PROCESSES_MAX)
		return err_set(e, ERR_LIMIT, "%d commands are running already",
			       GUEST_PROCESSES_MAX);
	if (l->channel != NULL &&
	    channel_backlog(l->channel) > BACKLOG_COMMANDS)
		return err_set(e, ERR_LIMIT,
			       "the sandbox has yet to read earlier commands");
	buf_be32(&body, ++l->last_id);
	guest_put_command(&body, command);
	if (body.bad)
		return err_set(e, ERR_LIMIT, "the command is too long");

	struct link_process *p = NEW(struct link_process);
	p->link = l;
	p->ops = ops;
	p->owner = owner;
	p->id = l->last_id;
	for (unsigned i = 0; i < STREAM_COUNT; i++) {
		p->output[i].exists = guest_command_writes(command, i);
		p->output[i].granted = GUEST_WINDOW;
	}
	TAILQ_INSERT_HEAD(&l->processes, p, entry);
	l->nprocesses++;
	send_frame(l, command->service ? LINK_SERVE : LINK_SPAWN,
		   buf_slice(&body));
	*out = p;
	return 0;
}

/* Begins a frame about p. */
static struct buf frame_for(const struct link_process *p, void *room,
			    size_t size)
{
	struct buf body = buf_over(room, size);

	buf_be32(&body, p->id);
	return body;
}

static void send_byte(struct link_process *p, enum link_frame type,
		      uint8_t value)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(p, room, sizeof(room));

	buf_u8(&body, value);
	send_frame(p->link, type, buf_slice(&body));
}

void link_process_free(struct link_process *p)
{
	if (p == NULL || p->link == NULL) {
		free(p);
		return;
	}
	link_signal(p, SIGKILL);
	for (unsigned i = 0; i < STREAM_COUNT; i++)
		link_output_close(p, i);
	p->ops = NULL;
}

size_t link_input_room(const struct link_process *p)
{
	size_t unread = p->input_sent - p->input_taken;

	if (p->exited || must_wait(p))
		return 0;
	return MIN(GUEST_CHUNK_MAX, GUEST_WINDOW - unread);
}

void link_input(struct link_process *p, struct slice data)
{
	uint8_t room[GUEST_FRAME_MAX];
	struct buf body = frame_for(p, room, sizeof(room));

	REQUIRE(data.len <= link_input_room(p));
	buf_be64(&body, p->input_sent);
	buf_put(&body, data);
	p->input_sent += data.len;
	send_frame(p->link, LINK_INPUT, buf_slice(&body));
}

void link_input_end(struct link_process *p)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(p, room, sizeof(room));

	send_frame(p->link, LINK_INPUT_END, buf_slice(&body));
}

void link_output_taken(struct link_process *p, enum guest_stream stream,
		       size_t n)
{
	struct link_output *out = &p->output[stream];
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(p, room, sizeof(room));

	REQUIRE(n <= out->received - out->taken);
	out->taken += n;
	/* Credit goes in large steps, to spare the guest a wake-up a chunk. */
	if (out->granted - out->taken > GUEST_WINDOW / 2)
		return;
	out->granted = out->taken + GUEST_WINDOW;
	buf_u8(&body, (uint8_t)stream);
	buf_be64(&body, out->granted);
	send_frame(p->link, LINK_CREDIT, buf_slice(&body));
}

void link_output_close(struct link_process *p, enum guest_stream stream)
{
	struct link_output *out = &p->output[stream];

	if (out->exists && !out->closed)
		send_byte(p, LINK_CLOSE, (uint8_t)stream);
	out->closed = true;
}

void link_resize(struct link_process *p, const struct winsize *size)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(p, room, sizeof(room));

	if (must_wait(p)) {
		p->resized = true;
		p->size = *size;
		return;
	}
	guest_put_size(&body, size);
	send_frame(p->link, LINK_RESIZE, buf_slice(&body));
}

static void hold_signal(struct link_process *p, uint8_t signo)
{
	size_t n = 0;

	for (size_t i = 0; i < p->nsignals; i++)
		if (p->signals[i] != signo)
			p->signals[n++] = p->signals[i];
	p->signals[n] = signo;
	p->nsignals = n + 1;
}

void link_signal(struct link_process *p, int signo)
{
	REQUIRE(signo > 0 && signo < NSIG);
	if (p->exited)
		return;
	if (must_wait(p))
		hold_signal(p, (uint8_t)signo);
	else
		send_byte(p, LINK_SIGNAL, (uint8_t)signo);
}

void link_pause(struct link *l, bool paused)
{
	send_frame(l, LINK_PAUSE, slice_of(&(uint8_t){paused}, 1));
}
