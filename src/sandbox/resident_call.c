/* Calls on a resident keeper: questions and streams. */
#include "sandbox/resident.h"

#include <sys/ttydefaults.h>

#include "base/mem.h"
#include "wire/channel.h"
#include "wire/control.h"

#define ANSWER_WAIT_MS 300000 /* an emulated machine may have to boot first */
/*
 * Longer than all of the keeper's own deadlines: a save that we took for failed
 * might yet end the sandbox, on a snapshot that nobody keeps.
 */
#define SAVE_WAIT_MS (UINT64_C(24) * 3600000)

struct resident_call {
	struct loop *loop;
	struct channel *channel; /* NULL once done */
	struct timer deadline;
	struct deferred failure;
	struct err why;

	void *owner;
	struct resident_stream_ops ops; /* a question has only on_done */
	void (*on_process)(void *owner, const struct resident_process *p);
	struct resident_stats *stats;
	struct resident_saved *saved;

	struct buf unsent; /* input that waits for credit */
	size_t credit;
	bool attached, terminal;
	bool end_unsent, input_ended, writer_waits;
};

static void disconnect(struct resident_call *c)
{
	channel_free(TAKE(c->channel));
	timer_stop(&c->deadline);
	deferred_cancel(&c->failure);
	buf_fini(&c->unsent);
}

void resident_call_free(struct resident_call *c)
{
	if (c == NULL)
		return;
	disconnect(c);
	free(c);
}

static void finish(struct resident_call *c, const struct err *e)
{
	disconnect(c);
	c->ops.on_done(c->owner, e);
}

static void on_failure(struct deferred *d)
{
	struct resident_call *c =
		CONTAINER_OF(d, struct resident_call, failure);
	struct err why = c->why; /* the owner may free the call, then read it */

	finish(c, &why);
}

/* For the reason in c->why. */
static void fail_later(struct resident_call *c)
{
	disconnect(c);
	loop_defer(c->loop, &c->failure, on_failure);
}

static void on_deadline(struct timer *t)
{
	struct err e;

	err_fill(&e, ERR_TIMEOUT, "the sandbox does not answer");
	finish(CONTAINER_OF(t, struct resident_call, deadline), &e);
}

static void on_close(void *owner, const struct err *e)
{
	struct err ended;

	err_fill(&ended, ERR_UNAVAILABLE, "the sandbox has ended");
	finish(owner, e != NULL && e->code != ERR_UNAVAILABLE ? e : &ended);
}

static void send_frame(struct resident_call *c, enum control_request type,
		       struct slice body)
{
	if (c->channel != NULL)
		channel_send(c->channel, (uint8_t)type, body);
}

/* Returns what is left of data. */
static struct slice send_input(struct resident_call *c, struct slice data)
{
	while (data.len > 0 && c->credit > 0) {
		struct slice part =
			slice_head(data, MIN(c->credit, GUEST_CHUNK_MAX));

		send_frame(c, CONTROL_INPUT, part);
		c->credit -= part.len;
		data = slice_skip(data, part.len);
	}
	return data;
}

static void flush_input(struct resident_call *c)
{
	struct slice left = send_input(c, buf_slice(&c->unsent));

	buf_consume(&c->unsent, buf_len(&c->unsent) - left.len);
	if (left.len == 0 && c->end_unsent && c->attached) {
		c->end_unsent = false;
		send_frame(c, CONTROL_INPUT_END, S(""));
	}
}

static int malformed(const struct frame *f, struct err *e)
{
	return err_set(e, ERR_FAILED, "the keeper's frame %u is malformed",
		       f->type);
}

static int on_succeeded(void *owner, UNUSED struct frame *f,
			UNUSED struct err *e)
{
	finish(owner, NULL);
	return 0;
}

static int on_failed(void *owner, struct frame *f, UNUSED struct err *e)
{
	struct err why;

	resident_get_error(&f->body, &why);
	finish(owner, &why);
	return 0;
}

static int on_listed(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;
	AUTO(arena_fini) struct arena arena = {0};
	struct resident_process p;

	resident_get_process(&f->body, &arena, &p);
	if (f->body.bad || c->on_process == NULL)
		return malformed(f, e);
	c->on_process(c->owner, &p);
	return 0;
}

static int on_stats(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;

	if (c->stats == NULL)
		return malformed(f, e);
	resident_get_stats(&f->body, c->stats);
	return f->body.bad ? malformed(f, e) : 0;
}

static int on_saved(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;

	if (c->saved == NULL)
		return malformed(f, e);
	resident_get_saved(&f->body, c->saved);
	return f->body.bad ? malformed(f, e) : 0;
}

static int on_attached(void *owner, struct frame *f, struct err *e)
{
	struct resident_call *c = owner;
	bool terminal = rd_u8(&f->body), takes_input = rd_u8(&f->body);

	if (f->body.bad)
		return malformed(f, e);
	timer_stop(&c->deadline);
	c->attached = true;
	c->terminal = terminal;
	if (terminal && TAKE_LEAVING(c->end_unsent, false))
		buf_u8(&c->unsent, CEOF);
	c->input_ended = !terminal && (c->input_ended || !takes_input);
	flush_input(c);
	if (c->ops.on_attached != NULL)
		c->ops.on_attached(c->owner);
	return 0;
}

static int on_started(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;
	uint32_t pid = rd_be32(&f->body);

	if (f->body.bad)
		return malformed(f, e);
	if (c->ops.on_started != NULL)
		c->ops.on_started(c->owner, pid);
	return 0;
}

static int on_resync(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;
	uint8_t why = rd_u8(&f->body);
	uint64_t after = rd_be64(&f->body);

	if (f->body.bad ||
	    (why != RESYNC_OUT_OF_WINDOW && why != RESYNC_UNKNOWN_CURSOR))
		return malformed(f, e);
	if (c->ops.on_resync != NULL)
		c->ops.on_resync(c->owner, why, after);
	return 0;
}

static int on_output(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;
	uint8_t stream = rd_u8(&f->body);
	uint64_t seq = rd_be64(&f->body);
	struct slice data = rd_rest(&f->body);

	if (f->body.bad || data.len > GUEST_CHUNK_MAX ||
	    (stream != STREAM_STDOUT && stream != STREAM_STDERR))
		return malformed(f, e);
	if (c->ops.on_output != NULL)
		c->ops.on_output(c->owner, stream, seq, data);
	return 0;
}

static int on_exited(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;
	struct resident_exit exit;

	resident_get_exit(&f->body, &exit);
	if (f->body.bad)
		return malformed(f, e);
	if (c->ops.on_exit != NULL)
		c->ops.on_exit(c->owner, &exit);
	return 0;
}

static int on_credit(void *owner, struct frame *f, struct err *e)
{
	struct resident_call *c = owner;

	c->credit += rd_be32(&f->body);
	if (f->body.bad || c->credit > GUEST_WINDOW)
		return malformed(f, e);
	flush_input(c);
	if (!c->writer_waits || buf_len(&c->unsent) > 0)
		return 0;
	c->writer_waits = false;
	if (c->ops.on_drain != NULL)
		c->ops.on_drain(c->owner);
	return 0;
}

static int on_kept(void *owner, struct frame *f, struct err *e)
{
	const struct resident_call *c = owner;
	uint64_t total = rd_be64(&f->body);

	if (f->body.bad)
		return malformed(f, e);
	if (c->ops.on_kept != NULL)
		c->ops.on_kept(c->owner, total);
	return 0;
}

static const struct frame_rule answers[] = {
	{CONTROL_DONE, .on_frame = on_succeeded},
	{CONTROL_FAILED, .on_frame = on_failed},
	{CONTROL_PROCESS, .on_frame = on_listed},
	{CONTROL_STATS, .on_frame = on_stats},
	{CONTROL_ATTACHED, .on_frame = on_attached},
	{CONTROL_STARTED, .on_frame = on_started},
	{CONTROL_RESYNC, .on_frame = on_resync},
	{CONTROL_OUTPUT, .on_frame = on_output},
	{CONTROL_EXITED, .on_frame = on_exited},
	{CONTROL_CREDIT, .on_frame = on_credit},
	{CONTROL_KEPT, .on_frame = on_kept},
	{CONTROL_SAVED, .on_frame = on_saved},
};

static const struct channel_ops channel_ops = {
	.rules = answers,
	.nrules = ARRAY_LEN(answers),
	.max_body = CONTROL_ANSWER_MAX,
	.max_queue = 2 * CONTROL_REQUEST_MAX,
	.on_close = on_close,
};

/* Begins a request's body, and names the session unless that is NULL. */
static struct buf request_for(const char *session)
{
	struct buf body = buf_new(CONTROL_REQUEST_MAX);

	buf_be32(&body, CONTROL_VERSION);
	if (session != NULL)
		buf_str8(&body, slice_str(session));
	return body;
}

/* Takes *body. */
static struct resident_call *ask(const struct resident *r,
				 enum control_request type, struct buf *body,
				 resident_done *on_done, void *owner)
{
	struct resident_call *c = NEW(struct resident_call);
	int fd = body->bad ? err_set(&c->why, ERR_LIMIT,
				     "the request is over %zu bytes",
				     RESIDENT_COMMAND_MAX)
			   : folder_connect(r->home, r->id, &c->why);

	c->loop = r->loop;
	c->owner = owner;
	c->ops.on_done = on_done;
	c->unsent = buf_new(RESIDENT_UNSENT_MAX);
	timer_init(&c->deadline, r->loop, on_deadline);
	if (fd < 0) {
		fail_later(c);
	} else {
		c->channel = channel_new(r->loop, fd, &channel_ops, c);
		timer_start(&c->deadline, ANSWER_WAIT_MS);
		send_frame(c, type, buf_slice(body));
	}
	buf_fini(body);
	return c;
}

struct resident_call *resident_bind(const struct resident *r,
				    const struct spec *spec,
				    resident_done *on_done, void *owner)
{
	struct buf body = request_for(NULL);

	spec_encode_binding(spec, &body);
	return ask(r, CONTROL_BIND, &body, on_done, owner);
}

struct resident_call *resident_set_policy(const struct resident *r,
					  struct slice policy,
					  resident_done *on_done, void *owner)
{
	struct buf body = request_for(NULL);

	buf_put(&body, policy);
	return ask(r, CONTROL_SET_POLICY, &body, on_done, owner);
}

struct resident_call *resident_allow(const struct resident *r,
				     struct slice hosts, resident_done *on_done,
				     void *owner)
{
	struct buf body = request_for(NULL);

	buf_put(&body, hosts);
	return ask(r, CONTROL_ALLOW, &body, on_done, owner);
}

struct resident_call *resident_freeze(const struct resident *r, bool frozen,
				      resident_done *on_done, void *owner)
{
	struct buf body = request_for(NULL);

	buf_u8(&body, frozen);
	return ask(r, CONTROL_FREEZE, &body, on_done, owner);
}

struct resident_call *resident_save(const struct resident *r,
				    const struct resident_save *how,
				    struct resident_saved *out,
				    resident_done *on_done, void *owner)
{
	struct buf body = request_for(NULL);

	buf_str8(&body, slice_str(how->snapshot));
	buf_str8(&body, slice_str(how->parent));
	buf_u8(&body, how->with_memory);
	buf_u8(&body, how->then_end);
	struct resident_call *c = ask(r, CONTROL_SAVE, &body, on_done, owner);
	c->saved = out;
	if (c->channel != NULL)
		timer_start(&c->deadline, SAVE_WAIT_MS);
	return c;
}

struct resident_call *resident_reserve(const struct resident *r,
				       const char *session,
				       const struct resident_command *command,
				       resident_done *on_done, void *owner)
{
	struct buf body = request_for(session);

	resident_put_command(&body, command);
	return ask(r, CONTROL_RESERVE, &body, on_done, owner);
}

struct resident_call *resident_drop(const struct resident *r,
				    const char *session, resident_done *on_done,
				    void *owner)
{
	struct buf body = request_for(session);

	return ask(r, CONTROL_DROP, &body, on_done, owner);
}

/* Out of range stays out of range. */
static uint8_t signal_byte(int signo)
{
	return signo > 0 && signo < UINT8_MAX ? (uint8_t)signo : 0;
}

struct resident_call *resident_kill(const struct resident *r,
				    const char *session, int signo,
				    resident_done *on_done, void *owner)
{
	struct buf body = request_for(session);

	buf_u8(&body, signal_byte(signo));
	return ask(r, CONTROL_KILL, &body, on_done, owner);
}

struct resident_call *
resident_list(const struct resident *r, const struct resident_query *query,
	      void (*on_process)(void *owner, const struct resident_process *p),
	      resident_done *on_done, void *owner)
{
	struct buf body = request_for(NULL);

	buf_str8(&body, slice_str(query->session));
	buf_str8(&body, slice_str(query->after));
	buf_u8(&body, query->running);
	buf_u8(&body, query->brief);
	struct resident_call *c = ask(r, CONTROL_LIST, &body, on_done, owner);
	c->on_process = on_process;
	return c;
}

struct resident_call *resident_stats(const struct resident *r,
				     struct resident_stats *out,
				     resident_done *on_done, void *owner)
{
	struct buf body = request_for(NULL);
	struct resident_call *c =
		ask(r, CONTROL_GET_STATS, &body, on_done, owner);

	c->stats = out;
	return c;
}

struct resident_call *resident_attach(const struct resident *r,
				      const struct resident_attach *how,
				      const struct resident_stream_ops *ops,
				      void *owner)
{
	struct buf body = request_for(how->session);

	buf_be64(&body, how->after);
	buf_u8(&body, how->read_only);
	buf_u8(&body, how->never_start);
	buf_u8(&body, how->displace);
	struct resident_call *c = ask(r, CONTROL_ATTACH, &body, NULL, owner);
	c->ops = *ops;
	return c;
}

struct resident_call *resident_pipe(const struct resident *r,
				    const struct resident_command *command,
				    const struct resident_stream_ops *ops,
				    void *owner)
{
	struct buf body = request_for(NULL);

	resident_put_command(&body, command);
	struct resident_call *c = ask(r, CONTROL_PIPE, &body, NULL, owner);
	c->ops = *ops;
	return c;
}

bool resident_write(struct resident_call *c, struct slice data)
{
	if (c->channel == NULL || c->input_ended)
		return true;
	if (buf_len(&c->unsent) == 0)
		data = send_input(c, data);
	if (data.len > 0)
		buf_put(&c->unsent, data);
	if (c->unsent.bad) {
		err_fill(&c->why, ERR_LIMIT, "over %zu bytes of input wait",
			 RESIDENT_UNSENT_MAX);
		fail_later(c);
		return false;
	}
	c->writer_waits = buf_len(&c->unsent) > 0;
	return !c->writer_waits;
}

void resident_write_end(struct resident_call *c)
{
	if (c->terminal) {
		resident_write(c, slice_of(&(uint8_t){CEOF}, 1));
	} else if (!c->input_ended) {
		c->input_ended = c->end_unsent = true;
		flush_input(c);
	}
}

bool resident_takes_input(const struct resident_call *c)
{
	return !c->input_ended;
}

void resident_resize(struct resident_call *c, uint16_t cols, uint16_t rows)
{
	uint8_t room[4];
	struct buf body = buf_over(room, sizeof(room));

	buf_be16(&body, cols);
	buf_be16(&body, rows);
	send_frame(c, CONTROL_RESIZE, buf_slice(&body));
}

void resident_signal(struct resident_call *c, int signo)
{
	send_frame(c, CONTROL_SIGNAL,
		   slice_of(&(uint8_t){signal_byte(signo)}, 1));
}

void resident_leave(struct resident_call *c)
{
	send_frame(c, CONTROL_LEAVE, S(""));
}

void resident_pause(struct resident_call *c, bool paused)
{
	if (c->channel == NULL)
		return;
	/* The answer may have come, and be waiting for us. */
	timer_stop(&c->deadline);
	channel_pause(c->channel, paused);
}
