#include "keeper/job.h"

#include <signal.h>
#include <sys/ttydefaults.h>

#include "base/mem.h"
#include "wire/control.h"

#define MINUTE_MS ((uint64_t)60000)
#define RESERVATION_MS (15 * MINUTE_MS)
#define OUTPUT_KEPT_MS MINUTE_MS
#define RECORD_KEPT_MS (15 * MINUTE_MS)
#define AWAIT_READER_MS MINUTE_MS
#define KILL_GRACE_MS 30000
#define SMALL_FRAME_SIZE 16

static bool is_pipe(const struct job *j)
{
	return j->record.session[0] == '\0';
}

static void tell(const struct job *j, enum control_answer type,
		 const struct buf *body)
{
	REQUIRE(!body->bad);
	channel_send(j->reader->channel, (uint8_t)type, buf_slice(body));
}

static void tell_number(const struct job *j, enum control_answer type,
			uint32_t n)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	buf_be32(&body, n);
	tell(j, type, &body);
}

/* Output */

void job_trim(struct job *j, size_t keep)
{
	size_t before = j->output.size;

	retained_trim(&j->output, keep);
	if (j->output.size != before)
		j->ops->on_resized(j->owner,
				   -(ssize_t)(before - j->output.size));
}

static void retain(struct job *j, enum guest_stream stream, struct slice data)
{
	size_t before = j->output.size;

	retained_add(&j->output, j->record.terminal ? STREAM_STDOUT : stream,
		     data);
	j->ops->on_resized(j->owner, (ssize_t)(j->output.size - before));
}

/* Returns whether the reader has had it all. */
static bool send_output(struct job *j)
{
	uint8_t room[GUEST_FRAME_MAX];
	struct retained_chunk chunk;

	while (channel_backlog(j->reader->channel) == 0 &&
	       retained_next(&j->output, &chunk)) {
		struct buf body = buf_over(room, sizeof(room));

		buf_u8(&body, (uint8_t)chunk.stream);
		buf_be64(&body, chunk.seq);
		buf_put(&body, chunk.data);
		tell(j, CONTROL_OUTPUT, &body);
	}
	return j->output.cursor == j->output.end;
}

static void let_process_write(struct job *j)
{
	/*
	 * What is kept is for what a reader that was cut off lost on the way.
	 */
	if (countdown_left_ms(&j->awaiting) > 0)
		return;
	for (unsigned i = 0; i < STREAM_COUNT; i++) {
		if (j->process != NULL && j->unacknowledged[i] > 0)
			link_output_taken(j->process, i, j->unacknowledged[i]);
		j->unacknowledged[i] = 0;
	}
}

static void trim_as_due(struct job *j)
{
	job_trim(j, is_pipe(j) || j->stale ? 0 : JOB_OUTPUT_MAX);
}

static struct job_reader *unlink_reader(struct job *j)
{
	struct job_reader *r = TAKE(j->reader);

	r->job = NULL;
	j->record.attached = false;
	j->input_credit = 0;
	retained_seek(&j->output, 0);
	return r;
}

void job_detach(struct job_reader *r)
{
	struct job *j = r->job;

	if (j == NULL)
		return;
	unlink_reader(j);
	if (is_pipe(j)) {
		j->ops->on_expired(j->owner, j);
		return;
	}
	if (!r->leaving && !j->done)
		countdown_start(&j->awaiting, AWAIT_READER_MS);
	let_process_write(j);
	trim_as_due(j);
}

static void on_awaited(struct timer *t)
{
	let_process_write(CONTAINER_OF(t, struct job, awaiting.timer));
}

static void send_exit(struct job *j)
{
	uint8_t room[sizeof(j->record.exit) + SMALL_FRAME_SIZE];
	struct buf body = buf_over(room, sizeof(room));
	struct job_reader *r = j->reader;

	resident_put_exit(&body, &j->record.exit);
	tell(j, CONTROL_EXITED, &body);
	job_detach(r);
	r->on_end(r, NULL);
}

/* A reader that is behind is told only the last total. */
static void tell_kept(struct job *j)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = buf_over(room, sizeof(room));
	struct job_reader *r = j->reader;

	if (r == NULL || is_pipe(j) || r->kept_told == r->kept ||
	    channel_backlog(r->channel) > 0)
		return;
	r->kept_told = r->kept;
	buf_be64(&body, r->kept);
	tell(j, CONTROL_KEPT, &body);
}

/* May free a pipe. */
void job_resume(struct job *j)
{
	tell_kept(j);
	if (j->reader != NULL && j->started && !j->reader_knows_start) {
		j->reader_knows_start = true;
		tell_number(j, CONTROL_STARTED, j->record.pid);
	}
	bool caught_up = j->reader == NULL || send_output(j);

	if (caught_up)
		let_process_write(j);
	trim_as_due(j);
	if (caught_up && j->done && j->reader != NULL)
		send_exit(j);
}

/* Input */

static void feed_process(struct job *j)
{
	size_t room;

	while (buf_len(&j->input) > 0 &&
	       (room = link_input_room(j->process)) > 0) {
		struct slice part = slice_head(buf_slice(&j->input), room);

		link_input(j->process, part);
		buf_consume(&j->input, part.len);
	}
	if (j->input_ends && buf_len(&j->input) == 0) {
		j->input_closed = true;
		link_input_end(j->process);
	}
}

/* Input that can no longer be read is dropped, so that no writer hangs. */
static void move_input(struct job *j)
{
	if (j->record.phase == PROCESS_RUNNING && !j->input_closed)
		feed_process(j);
	if (j->record.phase == PROCESS_EXITED || j->input_closed ||
	    buf_len(&j->input) == 0)
		buf_fini(&j->input);

	size_t promised = buf_len(&j->input) + j->input_credit;
	if (j->reader == NULL || promised > GUEST_WINDOW / 2)
		return;
	j->input_credit += GUEST_WINDOW - promised;
	tell_number(j, CONTROL_CREDIT, (uint32_t)(GUEST_WINDOW - promised));
}

int job_input(struct job *j, struct slice data, struct err *e)
{
	if (data.len > j->input_credit)
		return err_set(e, ERR_LIMIT, "input beyond its credit");
	j->input_credit -= data.len;
	if (!j->input_ends)
		buf_put(&j->input, data);
	j->reader->kept += data.len;
	tell_kept(j);
	move_input(j);
	return 0;
}

void job_input_end(struct job *j)
{
	j->input_ends = !j->record.terminal;
	j->reader->kept++;
	tell_kept(j);
	move_input(j);
}

/* The process */

static void on_started(void *owner, uint32_t pid)
{
	struct job *j = owner;

	j->started = true;
	j->record.pid = pid;
	job_resume(j);
}

static void on_output(void *owner, enum guest_stream stream, struct slice data)
{
	struct job *j = owner;

	if (data.len == 0)
		return;
	j->started = true;
	j->unacknowledged[stream] += data.len;
	/* A frame has room for a little more than a chunk. */
	for (; data.len > 0; data = slice_skip(data, GUEST_CHUNK_MAX))
		retain(j, stream, slice_head(data, GUEST_CHUNK_MAX));
	job_resume(j);
}

static void on_input_taken(void *owner, UNUSED size_t n)
{
	move_input(owner);
}

static void on_modes(UNUSED void *owner, UNUSED uint8_t modes)
{
}

static void on_process_exit(void *owner, const struct link_exit *how)
{
	struct job *j = owner;
	struct resident_exit *exit = &j->record.exit;

	countdown_stop(&j->due);
	countdown_stop(&j->kill_grace);
	j->started = true;
	j->record.phase = PROCESS_EXITED;
	j->record.ended_ms = loop_now_ms(j->loop);
	exit->end = how->end;
	exit->status = how->status;
	exit->signal = how->end == END_KILLED ? how->status - 128 : 0;
	exit->timed_out = j->timed_out && how->end == END_KILLED;
	_Static_assert(sizeof(exit->cause) == sizeof(how->cause), "copied");
	memcpy(exit->cause, how->cause, sizeof(exit->cause));
	move_input(j);
}

static void keep_output(struct job *j)
{
	if (j->unwatched)
		countdown_stop(&j->due);
	else
		countdown_start(&j->due, OUTPUT_KEPT_MS);
}

void job_set_watched(struct job *j, bool watched)
{
	j->unwatched = !watched;
	if (j->done && !j->stale)
		keep_output(j);
}

static void on_process_done(void *owner)
{
	struct job *j = owner;

	if (j->record.exit.cause[0] != '\0') {
		AUTO(freep)
		char *line = xasprintf("airlock: %s%s", j->record.exit.cause,
				       j->record.terminal ? "\r\n" : "\n");

		retain(j, STREAM_STDERR, slice_str(line));
	}
	link_process_free(TAKE(j->process));
	j->done = true;
	keep_output(j);
	j->ops->on_done(j->owner, j);
	job_resume(j);
}

static void send_signal(struct job *j, int signo)
{
	link_signal(j->process, signo);
	if (signo == SIGKILL && countdown_left_ms(&j->kill_grace) == 0)
		countdown_start(&j->kill_grace, KILL_GRACE_MS);
}

/* A kill is only a request to the guest. Its reader must not wait for ever. */
static void on_kill_ignored(struct timer *t)
{
	static const struct link_exit exit = {
		END_KILLED, 128 + SIGKILL,
		"the command has survived being killed, and may still run"};
	struct job *j = CONTAINER_OF(t, struct job, kill_grace.timer);

	on_process_exit(j, &exit);
	on_process_done(j);
}

static void on_timer(struct timer *t)
{
	struct job *j = CONTAINER_OF(t, struct job, due.timer);

	if (j->record.phase == PROCESS_RUNNING) {
		j->timed_out = true;
		send_signal(j, SIGKILL);
	} else if (j->done && (!j->stale || j->reader != NULL)) {
		j->stale = true;
		trim_as_due(j);
		countdown_start(&j->due, RECORD_KEPT_MS - OUTPUT_KEPT_MS);
	} else {
		j->ops->on_expired(j->owner, j);
	}
}

static const struct link_process_ops process_ops = {
	.on_started = on_started,
	.on_output = on_output,
	.on_input_taken = on_input_taken,
	.on_modes = on_modes,
	.on_exit = on_process_exit,
	.on_done = on_process_done,
};

bool job_rejoin(struct job *j, struct link *link, uint32_t id, bool awaited)
{
	j->process = link_claim(link, id, j->record.phase == PROCESS_EXITED,
				&process_ops, j);
	if (j->process == NULL)
		return false;
	for (unsigned i = 0; i < STREAM_COUNT; i++)
		j->unacknowledged[i] = link_output_untaken(j->process, i);
	if (awaited)
		countdown_start(&j->awaiting, AWAIT_READER_MS);
	let_process_write(j);
	return true;
}

void job_lose(struct job *j)
{
	static const struct link_exit exit = {
		END_KILLED, 128 + SIGKILL,
		"the command is gone: only the sandbox's files were restored"};

	if (j->record.phase == PROCESS_RUNNING)
		on_process_exit(j, &exit);
	on_process_done(j);
}

void job_hold(struct job *j, bool held)
{
	countdown_hold(&j->due, held);
	countdown_hold(&j->kill_grace, held);
	countdown_hold(&j->awaiting, held);
}

static struct winsize window_of(uint16_t cols, uint16_t rows)
{
	return (struct winsize){.ws_col = cols > 0 ? cols : 80,
				.ws_row = rows > 0 ? rows : 24};
}

/* As a new terminal is, but for knowing UTF-8. */
static struct guest_terminal terminal_for(const struct resident_command *c)
{
	return (struct guest_terminal){
		.name = "xterm-256color",
		.modes.c_iflag = ICRNL | IXON | IUTF8,
		.modes.c_oflag = OPOST | ONLCR,
		.modes.c_lflag = TTYDEF_LFLAG | ECHOK,
		.modes.c_cc = {[VINTR] = CINTR,
			       [VQUIT] = CQUIT,
			       [VERASE] = CERASE,
			       [VKILL] = CKILL,
			       [VEOF] = CEOF,
			       [VMIN] = CMIN,
			       [VSTART] = CSTART,
			       [VSTOP] = CSTOP,
			       [VSUSP] = CSUSP,
			       [VREPRINT] = CREPRINT,
			       [VDISCARD] = CDISCARD,
			       [VWERASE] = CWERASE,
			       [VLNEXT] = CLNEXT},
		.size = window_of(c->cols, c->rows),
	};
}

int job_start(struct job *j, struct link *link, const char *user,
	      const char *cwd, bool read_only, struct err *e)
{
	const struct resident_command *c = &j->command;
	enum guest_stdio kind = c->terminal ? STDIO_TERMINAL : STDIO_PIPE;
	struct guest_command command = {
		.argv = c->argv,
		.env = c->env,
		.user = c->user[0] != '\0' ? c->user : user,
		.cwd = c->cwd[0] != '\0' ? c->cwd : cwd,
		.stdio = {kind, kind, kind},
		.terminal = terminal_for(c),
		.service = c->service,
	};

	if (c->terminal && read_only)
		return err_set(
			e, ERR_INVALID,
			"a command with a terminal must be started by a reader that can write");
	if (link_spawn(link, &command, &process_ops, j, &j->process, e) < 0)
		return -1;
	j->record.phase = PROCESS_RUNNING;
	j->record.started_ms = loop_now_ms(j->loop);
	j->input_ends = !c->terminal && (read_only || !c->more_input);
	countdown_stop(&j->due);
	if (c->timeout_ms > 0)
		countdown_start(&j->due, c->timeout_ms);
	return 0;
}

void job_resize(struct job *j, uint16_t cols, uint16_t rows)
{
	struct winsize size = window_of(cols, rows);

	if (j->record.phase == PROCESS_RUNNING)
		link_resize(j->process, &size);
}

int job_signal(struct job *j, unsigned signo, struct err *e)
{
	if (signo < 1 || signo > RESIDENT_SIGNAL_MAX)
		return err_set(e, ERR_INVALID, "a signal is from 1 to %d",
			       RESIDENT_SIGNAL_MAX);
	if (j->record.phase != PROCESS_RUNNING)
		return err_set(e, ERR_NOT_FOUND, "the command is not running");
	send_signal(j, (int)signo);
	return 0;
}

static void seek_reader(struct job *j, uint64_t after)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = buf_over(room, sizeof(room));
	struct retained *output = &j->output;

	if (after == RESIDENT_FROM_NOW)
		after = output->end - 1;
	if (after < output->end && after + 1 >= output->first) {
		retained_seek(output, after + 1);
		return;
	}
	retained_seek(output, output->first);
	buf_u8(&body, after < output->end ? RESYNC_OUT_OF_WINDOW
					  : RESYNC_UNKNOWN_CURSOR);
	buf_be64(&body, output->first - 1);
	tell(j, CONTROL_RESYNC, &body);
}

void job_attach(struct job *j, struct job_reader *r, uint64_t after)
{
	const uint8_t traits[] = {j->record.terminal, !j->input_ends};

	REQUIRE(j->reader == NULL && j->record.phase != PROCESS_RESERVED);
	countdown_stop(&j->awaiting);
	j->reader = r;
	r->job = j;
	j->record.attached = true;
	j->record.attachments++;
	channel_send(r->channel, CONTROL_ATTACHED,
		     slice_of(traits, sizeof(traits)));
	j->reader_knows_start = j->started;
	if (j->started)
		tell_number(j, CONTROL_STARTED, j->record.pid);
	seek_reader(j, after);
	move_input(j);
	job_resume(j);
}

int job_new(struct loop *loop, struct slice session, struct slice command,
	    const struct job_ops *ops, void *owner, struct job **out,
	    struct err *e)
{
	struct job *j = NEW(struct job);
	struct resident_command *c = &j->command;
	struct reader in = rd_new(command);

	resident_get_command(&in, &j->arena, c);
	if (!rd_done(&in)) {
		arena_fini(&j->arena);
		free(j);
		return err_set(e, ERR_INVALID, "the command is malformed");
	}
	j->loop = loop;
	j->ops = ops;
	j->owner = owner;
	j->size = command.len;
	j->record = (struct resident_process){
		.session = arena_str(&j->arena, session),
		.argv = c->argv,
		.env = c->env,
		.user = c->user,
		.cwd = c->cwd,
		.tag = c->tag,
		.terminal = c->terminal,
		.reserved_ms = loop_now_ms(loop),
	};
	j->input = buf_new(c->input.len + 2 * GUEST_WINDOW);
	if (c->input.len > 0)
		buf_put(&j->input, c->input);
	c->input = S("");
	retained_init(&j->output);
	timer_init(&j->due.timer, loop, on_timer);
	timer_init(&j->awaiting.timer, loop, on_awaited);
	timer_init(&j->kill_grace.timer, loop, on_kill_ignored);
	countdown_start(&j->due, RESERVATION_MS);
	*out = j;
	return 0;
}

void job_free(struct job *j, const struct err *why)
{
	if (j->reader != NULL) {
		struct job_reader *r = unlink_reader(j);

		r->on_end(r, why);
	}
	job_trim(j, 0);
	link_process_free(j->process);
	countdown_stop(&j->due);
	countdown_stop(&j->awaiting);
	countdown_stop(&j->kill_grace);
	buf_fini(&j->input);
	arena_fini(&j->arena);
	free(j);
}
