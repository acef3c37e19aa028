/* A link's processes: their streams, their credit and their ends. */
#include "keeper/link_state.h"

#include "base/mem.h"

/* That the guest has not read. */
#define BACKLOG_COMMANDS (2 * GUEST_INPUT_MAX)

struct link_process *link_process_add(struct link *l, uint32_t id)
{
	struct link_process *p = NEW(struct link_process);

	p->link = l;
	p->id = id;
	p->command = buf_new(GUEST_INPUT_MAX);
	TAILQ_INSERT_HEAD(&l->processes, p, entry);
	l->nprocesses++;
	return p;
}

struct link_process *link_process_find(struct link *l, uint32_t id)
{
	struct link_process *p;

	TAILQ_FOREACH(p, &l->processes, entry)
		if (p->id == id)
			break;
	return p;
}

static void unlink_process(struct link_process *p)
{
	TAILQ_REMOVE(&p->link->processes, p, entry);
	TAKE(p->link)->nprocesses--;
}

void link_process_forget(struct link_process *p)
{
	if (p->link != NULL)
		unlink_process(p);
	buf_fini(&p->command);
	free(p);
}

static bool is_unsent(const struct link_process *p)
{
	return buf_len(&p->command) > 0;
}

static bool is_held(const struct link_process *p)
{
	return p->link != NULL && p->link->holding && !p->urgent;
}

static bool must_wait(const struct link_process *p)
{
	return is_held(p) || (p->link != NULL && p->link->congested);
}

/* From the guest */

static int on_started(struct link_process *p, struct frame *f, struct err *e)
{
	uint32_t pid = rd_be32(&f->body);

	if (!rd_done(&f->body) || p->started || p->exited)
		return link_out_of_turn(f, e);
	p->started = true;
	if (p->ops != NULL && p->ops->on_started != NULL)
		p->ops->on_started(p->owner, pid);
	return 0;
}

static int on_output(struct link_process *p, struct frame *f, struct err *e)
{
	uint8_t stream = rd_u8(&f->body);
	uint64_t offset = rd_be64(&f->body);
	struct slice data = rd_rest(&f->body);

	if (f->body.bad || stream >= STREAM_COUNT)
		return link_out_of_turn(f, e);
	struct link_output *out = &p->output[stream];
	if (!out->exists || offset != out->received)
		return link_out_of_turn(f, e);
	if (data.len > out->granted - out->received)
		return err_set(e, ERR_LIMIT, "output beyond its credit");
	out->received += data.len;
	if (p->ops != NULL && !out->closed)
		p->ops->on_output(p->owner, stream, data);
	return 0;
}

static int on_taken(struct link_process *p, struct frame *f, struct err *e)
{
	uint64_t offset = rd_be64(&f->body);

	if (!rd_done(&f->body) || offset < p->input_taken ||
	    offset > p->input_sent)
		return link_out_of_turn(f, e);
	size_t n = offset - p->input_taken;
	p->input_taken = offset;
	if (p->ops != NULL)
		p->ops->on_input_taken(p->owner, n);
	return 0;
}

static int on_modes(struct link_process *p, struct frame *f, struct err *e)
{
	uint8_t modes = rd_u8(&f->body);

	if (!rd_done(&f->body) || (modes & ~MODES_USUAL) != 0 ||
	    !p->output[STREAM_TERMINAL].exists)
		return link_out_of_turn(f, e);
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

static int on_exited(struct link_process *p, struct frame *f, struct err *e)
{
	uint8_t end = rd_u8(&f->body);
	struct link_exit exit = {.status = shell_status(end, rd_u8(&f->body))};

	link_read_text(f, exit.cause, sizeof(exit.cause));
	if (f->body.bad || p->exited || exit.status < 0)
		return link_out_of_turn(f, e);
	exit.end = end;
	p->exited = true;
	if (p->ops != NULL)
		p->ops->on_exit(p->owner, &exit);
	return 0;
}

static int on_done(struct link_process *p, struct frame *f, struct err *e)
{
	if (!rd_done(&f->body) || !p->exited)
		return link_out_of_turn(f, e);
	unlink_process(p);
	if (p->ops != NULL)
		p->ops->on_done(p->owner);
	else
		link_process_forget(p);
	return 0;
}

int link_on_process_frame(void *owner, struct frame *f, struct err *e)
{
	static int (*const handlers[])(struct link_process *, struct frame *,
				       struct err *) = {
		[GUEST_STARTED] = on_started, [GUEST_OUTPUT] = on_output,
		[GUEST_TAKEN] = on_taken,     [GUEST_MODES] = on_modes,
		[GUEST_EXITED] = on_exited,   [GUEST_DONE] = on_done,
	};
	struct link *l = owner;
	struct link_process *p = link_process_find(l, rd_be32(&f->body));

	if (!l->greeted || p == NULL || is_unsent(p))
		return link_out_of_turn(f, e);
	l->silent_pings = 0; /* a PONG may be behind much output */
	return handlers[f->type](p, f, e);
}

/* To the guest */

static size_t backlog(const struct link *l)
{
	size_t bytes = l->channel != NULL ? channel_backlog(l->channel) : 0;
	const struct link_process *p;

	TAILQ_FOREACH(p, &l->processes, entry)
		bytes += buf_len(&p->command);
	return bytes;
}

static void send_command(struct link_process *p)
{
	if (is_held(p) || !is_unsent(p))
		return;
	link_send(p->link, p->service ? LINK_SERVE : LINK_SPAWN,
		  buf_slice(&p->command));
	buf_fini(&p->command);
}

int link_spawn(struct link *l, const struct guest_command *command,
	       const struct link_process_ops *ops, void *owner,
	       struct link_process **out, struct err *e)
{
	if (l->nprocesses == GUEST_PROCESSES_MAX)
		return err_set(e, ERR_LIMIT, "%d commands are running already",
			       GUEST_PROCESSES_MAX);
	if (backlog(l) > BACKLOG_COMMANDS)
		return err_set(e, ERR_LIMIT,
			       "the sandbox has yet to read earlier commands");

	struct link_process *p = link_process_add(l, ++l->last_id);
	buf_be32(&p->command, p->id);
	guest_put_command(&p->command, command);
	if (p->command.bad) {
		link_process_forget(p);
		return err_set(e, ERR_LIMIT, "the command is too long");
	}
	p->ops = ops;
	p->owner = owner;
	p->service = command->service;
	p->urgent = ops->urgent;
	for (unsigned i = 0; i < STREAM_COUNT; i++) {
		p->output[i].exists = guest_command_writes(command, i);
		p->output[i].granted = GUEST_WINDOW;
	}
	send_command(p);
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
	link_send(p->link, type, buf_slice(&body));
}

void link_process_free(struct link_process *p)
{
	if (p == NULL)
		return;
	if (p->link == NULL || is_unsent(p)) {
		link_process_forget(p);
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
	link_send(p->link, LINK_INPUT, buf_slice(&body));
}

void link_input_end(struct link_process *p)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(p, room, sizeof(room));

	if (is_held(p))
		p->input_end_held = true;
	else
		link_send(p->link, LINK_INPUT_END, buf_slice(&body));
}

/* Credit goes in large steps, to spare the guest a wake-up a chunk. */
static void grant_credit(struct link_process *p, enum guest_stream stream)
{
	struct link_output *out = &p->output[stream];
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(p, room, sizeof(room));

	if (is_held(p) || out->granted - out->taken > GUEST_WINDOW / 2)
		return;
	out->granted = out->taken + GUEST_WINDOW;
	buf_u8(&body, (uint8_t)stream);
	buf_be64(&body, out->granted);
	link_send(p->link, LINK_CREDIT, buf_slice(&body));
}

size_t link_output_untaken(const struct link_process *p,
			   enum guest_stream stream)
{
	return p->output[stream].received - p->output[stream].taken;
}

void link_output_taken(struct link_process *p, enum guest_stream stream,
		       size_t n)
{
	REQUIRE(n <= link_output_untaken(p, stream));
	p->output[stream].taken += n;
	grant_credit(p, stream);
}

static void send_close(struct link_process *p, enum guest_stream stream)
{
	if (is_held(p))
		p->output[stream].close_held = true;
	else
		send_byte(p, LINK_CLOSE, (uint8_t)stream);
}

void link_output_close(struct link_process *p, enum guest_stream stream)
{
	struct link_output *out = &p->output[stream];

	if (out->exists && !out->closed)
		send_close(p, stream);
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
	link_send(p->link, LINK_RESIZE, buf_slice(&body));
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

static void send_held(struct link_process *p)
{
	size_t n = TAKE_LEAVING(p->nsignals, 0);
	uint8_t signals[NSIG];

	send_command(p);
	if (TAKE_LEAVING(p->input_end_held, false))
		link_input_end(p);
	if (TAKE_LEAVING(p->resized, false))
		link_resize(p, &p->size);
	memcpy(signals, p->signals, n);
	for (size_t i = 0; i < n; i++)
		link_signal(p, signals[i]);
	for (unsigned i = 0; i < STREAM_COUNT; i++) {
		if (TAKE_LEAVING(p->output[i].close_held, false))
			send_close(p, i);
		grant_credit(p, i);
	}
}

/* Whoever has been served goes last, so that no writer starves another. */
void link_catch_up(struct link *l)
{
	struct link_process *p;

	TAILQ_FOREACH_REVERSE(p, &l->processes, link_processes, entry)
	send_held(p);
	for (size_t i = 0; i < l->nprocesses && !l->congested; i++) {
		p = TAILQ_FIRST(&l->processes);
		TAILQ_REMOVE(&l->processes, p, entry);
		TAILQ_INSERT_TAIL(&l->processes, p, entry);
		if (p->ops != NULL && !is_held(p))
			p->ops->on_input_taken(p->owner, 0);
	}
}
