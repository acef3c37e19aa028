#include "keeper/conduit.h"

#include <signal.h>

#include "base/arena.h"
#include "base/mem.h"
#include "wire/channel.h"

#define SMALL_FRAME_SIZE 16
/* Every stream's window, were it sent a byte at a time. */
#define QUEUE_MAX (16 * MIB)

struct conduit {
	struct channel *channel; /* NULL once closed */
	struct link *link;
	char *const *env;
	const char *user, *cwd;

	bool spawned;
	uint32_t id;		      /* as the other end numbers the command */
	struct link_process *process; /* until it is done */
	struct buf input;	      /* for which the link has no room yet */
	bool input_ends;
	uint64_t input_taken;
	uint64_t sent[STREAM_COUNT], taken[STREAM_COUNT];
};

/* From the guest */

static struct buf frame_for(const struct conduit *c, void *room, size_t size)
{
	struct buf body = buf_over(room, size);

	buf_be32(&body, c->id);
	return body;
}

static void tell(struct conduit *c, enum guest_frame type,
		 const struct buf *body)
{
	REQUIRE(!body->bad);
	channel_send(c->channel, (uint8_t)type, buf_slice(body));
}

static void feed(struct conduit *c)
{
	size_t room;

	while (buf_len(&c->input) > 0 &&
	       (room = link_input_room(c->process)) > 0) {
		struct slice part = slice_head(buf_slice(&c->input), room);

		link_input(c->process, part);
		buf_consume(&c->input, part.len);
	}
	if (buf_len(&c->input) == 0 && TAKE_LEAVING(c->input_ends, false))
		link_input_end(c->process);
}

static void on_output(void *owner, enum guest_stream stream, struct slice data)
{
	struct conduit *c = owner;
	uint8_t room[GUEST_FRAME_MAX];
	struct buf body = frame_for(c, room, sizeof(room));

	buf_u8(&body, (uint8_t)stream);
	buf_be64(&body, c->sent[stream]);
	buf_put(&body, data);
	c->sent[stream] += data.len;
	tell(c, GUEST_OUTPUT, &body);
}

static void on_input_taken(void *owner, size_t n)
{
	struct conduit *c = owner;
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(c, room, sizeof(room));

	feed(c);
	c->input_taken += n;
	buf_be64(&body, c->input_taken);
	if (n > 0)
		tell(c, GUEST_TAKEN, &body);
}

static void on_modes(void *owner, uint8_t modes)
{
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(owner, room, sizeof(room));

	buf_u8(&body, modes);
	tell(owner, GUEST_MODES, &body);
}

static void on_process_exit(void *owner, const struct link_exit *exit)
{
	uint8_t room[sizeof(exit->cause) + SMALL_FRAME_SIZE];
	struct buf body = frame_for(owner, room, sizeof(room));

	buf_u8(&body, (uint8_t)exit->end);
	buf_u8(&body,
	       (uint8_t)(exit->status - (exit->end == END_KILLED ? 128 : 0)));
	buf_str(&body, exit->cause);
	tell(owner, GUEST_EXITED, &body);
}

static void on_process_done(void *owner)
{
	struct conduit *c = owner;
	uint8_t room[SMALL_FRAME_SIZE];
	struct buf body = frame_for(c, room, sizeof(room));

	link_process_free(TAKE(c->process));
	tell(c, GUEST_DONE, &body);
}

/* To the guest */

static int on_hello(void *owner, struct frame *f, UNUSED struct err *e)
{
	const struct conduit *c = owner;

	channel_send(c->channel, GUEST_HELLO, rd_rest(&f->body));
	return 0;
}

static int on_spawn(void *owner, struct frame *f, struct err *e)
{
	static const struct link_process_ops ops = {on_output, on_input_taken,
						    on_modes, on_process_exit,
						    on_process_done};
	struct conduit *c = owner;
	AUTO(arena_fini) struct arena arena = {0};
	struct link_exit refusal = {END_NOT_STARTED};
	struct guest_command command = {0};
	struct err why;

	if (TAKE_LEAVING(c->spawned, true))
		return err_set(e, ERR_INVALID, "a second command");
	c->id = rd_be32(&f->body);
	guest_get_command(&f->body, &arena, &command);
	if (frame_done(f, e) < 0)
		return -1;
	command.env = c->env;
	command.user = c->user;
	command.cwd = c->cwd;
	if (link_spawn(c->link, &command, &ops, c, &c->process, &why) == 0)
		return 0;
	memcpy(refusal.cause, why.text,
	       strnlen(why.text, sizeof(refusal.cause) - 1));
	on_process_exit(c, &refusal);
	on_process_done(c);
	return 0;
}

static void pass_input(struct conduit *c, struct reader *r)
{
	rd_be64(r);
	buf_put(&c->input, rd_rest(r));
	r->bad |= c->input.bad;
	feed(c);
}

static void pass_input_end(struct conduit *c, UNUSED struct reader *r)
{
	c->input_ends = true;
	feed(c);
}

static enum guest_stream read_stream(struct reader *r)
{
	uint8_t stream = rd_u8(r);

	r->bad |= stream >= STREAM_COUNT;
	return r->bad ? STREAM_STDIN : stream;
}

static void pass_credit(struct conduit *c, struct reader *r)
{
	enum guest_stream stream = read_stream(r);
	uint64_t taken = rd_be64(r) - GUEST_WINDOW;

	r->bad |= taken < c->taken[stream] || taken > c->sent[stream];
	if (r->bad)
		return;
	link_output_taken(c->process, stream, taken - c->taken[stream]);
	c->taken[stream] = taken;
}

static void pass_close(struct conduit *c, struct reader *r)
{
	link_output_close(c->process, read_stream(r));
}

static void pass_resize(struct conduit *c, struct reader *r)
{
	struct winsize size = guest_get_size(r);

	link_resize(c->process, &size);
}

static void pass_signal(struct conduit *c, struct reader *r)
{
	uint8_t signo = rd_u8(r);

	r->bad |= signo == 0 || signo >= NSIG;
	if (!r->bad)
		link_signal(c->process, signo);
}

static int on_process_frame(void *owner, struct frame *f, struct err *e)
{
	static void (*const pass[])(struct conduit *, struct reader *) = {
		[LINK_INPUT] = pass_input,   [LINK_INPUT_END] = pass_input_end,
		[LINK_CREDIT] = pass_credit, [LINK_CLOSE] = pass_close,
		[LINK_RESIZE] = pass_resize, [LINK_SIGNAL] = pass_signal,
	};
	struct conduit *c = owner;

	if (c->process == NULL)
		return 0;
	rd_be32(&f->body);
	pass[f->type](c, &f->body);
	return frame_done(f, e);
}

/* One terminal's Ctrl-Z must not stop the others' commands. */
static int on_pause(void *owner, struct frame *f, struct err *e)
{
	conduit_signal(owner, rd_u8(&f->body) ? SIGSTOP : SIGCONT);
	return frame_done(f, e);
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct conduit *c = owner;

	link_process_free(TAKE(c->process));
	channel_free(TAKE(c->channel));
}

static const struct frame_rule rules[] = {
	{LINK_HELLO, .on_frame = on_hello},
	{LINK_SPAWN, .on_frame = on_spawn},
	{LINK_INPUT, .on_frame = on_process_frame},
	{LINK_INPUT_END, .on_frame = on_process_frame},
	{LINK_CREDIT, .on_frame = on_process_frame},
	{LINK_CLOSE, .on_frame = on_process_frame},
	{LINK_RESIZE, .on_frame = on_process_frame},
	{LINK_SIGNAL, .on_frame = on_process_frame},
	{LINK_PAUSE, .on_frame = on_pause},
};

static const struct channel_ops channel_ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = GUEST_INPUT_MAX,
	.max_queue = QUEUE_MAX,
	.on_close = on_close,
};

struct conduit *conduit_new(struct loop *loop, int fd, struct link *link,
			    char *const *env, const char *user, const char *cwd)
{
	struct conduit *c = NEW(struct conduit);

	c->channel = channel_new(loop, fd, &channel_ops, c);
	c->link = link;
	c->env = env;
	c->user = user;
	c->cwd = cwd;
	c->input = buf_new(GUEST_WINDOW);
	return c;
}

void conduit_free(struct conduit *c)
{
	if (c == NULL)
		return;
	on_close(c, NULL);
	buf_fini(&c->input);
	free(c);
}

void conduit_signal(struct conduit *c, int signo)
{
	if (c->process != NULL)
		link_signal(c->process, signo);
}
