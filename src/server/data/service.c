#include "server/data/service.h"

#include "base/mem.h"
#include "server/data/keeper.h"
#include "server/sandboxes.h"

#define DIGITS_MAX 20

struct service {
	struct loop *loop;
	const struct service_ops *ops; /* NULL once it has ended */
	void *owner;
	struct resident_call *pipe;
	struct record_reader records;
	struct timer silence;
	struct deferred reap;
	bool ready, names_user;
};

static const struct service_failure faults[FAULT_COUNT] = {
	[FAULT_OTHER] = {API_OPERATION_FAILED},
	[FAULT_INVALID] = {API_INVALID},
	[FAULT_MISSING] = {API_NOT_FOUND, "resource", "path"},
	[FAULT_DENIED] = {API_FORBIDDEN, "resource", "path"},
	[FAULT_EXISTS] = {API_CONFLICT, "resource", "path"},
	[FAULT_FULL] = {API_PRECONDITION},
	[FAULT_UNREACHABLE] = {API_UPSTREAM, .port_is_closed = true},
};

static void disconnect(struct service *s)
{
	s->ops = NULL;
	resident_call_free(TAKE(s->pipe));
	timer_stop(&s->silence);
}

static void end(struct service *s, const struct service_failure *f)
{
	const struct service_ops *ops = s->ops;

	disconnect(s);
	ops->on_end(s->owner, f);
}

static void fail(struct service *s, struct service_failure f, struct slice why)
{
	err_fill(&f.cause, ERR_FAILED, "%.*s", SLICE_FMT(why));
	end(s, &f);
}

static void fail_upstream(struct service *s, struct slice why)
{
	fail(s, (struct service_failure){API_UPSTREAM}, why);
}

static void on_silence(struct timer *t)
{
	fail(CONTAINER_OF(t, struct service, silence),
	     (struct service_failure){API_UNAVAILABLE},
	     S("the transfer has stalled"));
}

static void note_progress(struct service *s)
{
	if (s->ready)
		timer_stop(&s->silence);
	else
		timer_start(&s->silence, SERVICE_SILENCE_MS);
}

struct service_failure service_read_failure(struct reader *body)
{
	uint8_t fault = rd_u8(body);
	struct slice why = rd_rest(body);
	struct service_failure f =
		faults[fault < FAULT_COUNT ? fault : FAULT_OTHER];

	err_fill(&f.cause, ERR_FAILED, "%.*s", SLICE_FMT(why));
	return f;
}

static int take_record(struct service *s, struct record *r)
{
	if (r->type == RECORD_DONE) {
		end(s, NULL);
		return 0;
	}
	if (r->type == RECORD_FAILED) {
		struct service_failure f = service_read_failure(&r->body);

		end(s, &f);
		return 0;
	}
	if (r->type == RECORD_READY && TAKE_LEAVING(s->ready, true))
		return -1;
	note_progress(s);
	return s->ops->on_record(s->owner, r);
}

static void on_output(void *owner, enum guest_stream stream,
		      UNUSED uint64_t seq, struct slice data)
{
	struct service *s = owner;
	struct record r;
	struct err e;

	while (stream == STREAM_STDOUT && s->ops != NULL) {
		int got = record_read(&s->records, &data, &r, &e);

		if (got == 0)
			return;
		if ((got < 0 || take_record(s, &r) < 0) && s->ops != NULL)
			fail_upstream(s,
				      S("the sandbox's answer is malformed"));
	}
}

static void on_exited(void *owner, const struct resident_exit *exit)
{
	struct service *s = owner;
	struct service_failure f = {API_OPERATION_FAILED};

	if (exit->end == END_NOT_STARTED && s->names_user)
		f = (struct service_failure){API_INVALID, "field", "user"};
	fail(s, f,
	     exit->cause[0] != '\0'
		     ? slice_str(exit->cause)
		     : S("the process that did this in the sandbox has ended early"));
}

static void on_done(void *owner, const struct err *e)
{
	if (e == NULL)
		fail_upstream(owner, S("the sandbox's answer is cut short"));
	else
		end(owner,
		    &(struct service_failure){.cause = *e, .of_keeper = true});
}

static void on_drain(void *owner)
{
	struct service *s = owner;

	note_progress(s);
	if (s->ops->on_drain != NULL)
		s->ops->on_drain(s->owner);
}

struct service *service_start(struct server *server, const char *sandbox_id,
			      const char *user, const char *const *argv,
			      const struct service_ops *ops, void *owner)
{
	static const struct resident_stream_ops stream_ops = {
		.on_output = on_output,
		.on_exit = on_exited,
		.on_done = on_done,
		.on_drain = on_drain,
	};
	struct resident keeper = sandboxes_keeper(server, sandbox_id);
	struct resident_command command = {
		.argv = (char *const *)argv,
		.user = user,
		.more_input = true,
		.service = true,
	};
	struct service *s = NEW(struct service);

	*s = (struct service){server->loop, ops, owner,
			      .names_user = user != NULL};
	s->pipe = resident_pipe(&keeper, &command, &stream_ops, s);
	timer_init(&s->silence, s->loop, on_silence);
	note_progress(s);
	return s;
}

static void on_reap(struct deferred *d)
{
	struct service *s = CONTAINER_OF(d, struct service, reap);

	record_reader_fini(&s->records);
	free(s);
}

void service_free(struct service *s)
{
	if (s == NULL)
		return;
	disconnect(s);
	loop_defer(s->loop, &s->reap, on_reap);
}

bool service_send(struct service *s, enum record_type type, struct slice body)
{
	AUTO(buf_fini) struct buf record = buf_new(RECORD_HEAD_LEN + body.len);

	if (s->pipe == NULL)
		return true;
	note_progress(s);
	record_put(&record, type, body);
	return resident_write(s->pipe, buf_slice(&record));
}

bool service_send_data(struct service *s, struct slice data)
{
	bool room = true;

	for (; data.len > 0; data = slice_skip(data, RECORD_BODY_MAX))
		room = service_send(s, RECORD_DATA,
				    slice_head(data, RECORD_BODY_MAX));
	return room;
}

void service_pause(struct service *s, bool paused)
{
	if (s->pipe != NULL)
		resident_pause(s->pipe, paused);
}

void service_refuse(struct call *c, const struct service_failure *f)
{
	if (f->of_keeper)
		keeper_refuse(c, &f->cause);
	else
		call_refuse(c, f->kind, "%s", f->cause.text);
	if (f->detail != NULL)
		call_detail(c, f->detail_key, f->detail);
}

const char *service_change_name(unsigned kind)
{
	static const char *const names[CHANGE_KINDS] = {"created", "modified",
							"removed", "renamed",
							"chmod",   "unknown"};

	return names[MIN(kind, CHANGE_UNKNOWN)];
}

struct slice service_file_name(struct slice path)
{
	struct slice part = S("");

	for (struct slice rest = path; rest.len > 0;)
		part = slice_cut(&rest, '/');
	return part.len > 0 ? part : path;
}

const char *service_number(struct call *c, uint64_t n)
{
	char *text = arena_alloc(&c->arena, DIGITS_MAX + 1, 1);
	struct buf out = buf_over(text, DIGITS_MAX);

	buf_decimal(&out, n);
	return text;
}
