#include "server/data/file_call.h"

#include "server/data/base64.h"
#include "server/sandboxes.h"

#define PIECE_TEXT_MAX (RECORD_BODY_MAX / 3 * 4)

void file_call_add(struct file_call *f, const char *text)
{
	strings_add(&f->argv, &f->call->arena, slice_str(text));
}

struct file_call *file_call_new(struct call *c, const char *service,
				const struct file_answer *answer)
{
	struct file_call *f = arena_alloc(&c->arena, 1, sizeof(*f));

	*f = (struct file_call){c, answer};
	c->state = f;
	file_call_add(f, service);
	return f;
}

int file_call_has_answer(struct file_call *f)
{
	return f->call->answer != NULL ? 0 : -1;
}

void file_call_write(struct file_call *f, struct slice bytes)
{
	if (!call_write(f->call, bytes))
		service_pause(f->service, true);
}

static int on_record(void *owner, struct record *r)
{
	struct file_call *f = owner;

	return f->answer->on_record != NULL ? f->answer->on_record(f, r) : -1;
}

static void on_service_end(void *owner, const struct service_failure *failure)
{
	struct file_call *f = owner;
	bool failed = failure != NULL || f->answer->on_done(f) < 0;

	if (failure != NULL && f->answer->refuse != NULL)
		f->answer->refuse(f->call, failure);
	else if (failure != NULL)
		service_refuse(f->call, failure);
	else if (failed)
		call_refuse(f->call, API_UPSTREAM,
			    "the sandbox's answer is cut short");
	service_free(TAKE(f->service));
	(failed && f->begun ? call_abort : call_finish)(f->call);
}

static void on_gone(void *owner)
{
	service_free(TAKE(((struct file_call *)owner)->service));
}

static const struct call_events changing = {on_gone, .persists = true};

static bool send_part_head(struct file_call *f)
{
	const struct file_part *part = &f->parts[f->parts_begun++];
	uint8_t room[3 + PATH_MAX];
	struct buf head = buf_over(room, sizeof(room));

	buf_u8(&head, part->flags);
	buf_be16(&head, part->mode);
	buf_str(&head, part->path);
	f->unsent = part->base64;
	return service_send(f->service, RECORD_FILE, buf_slice(&head));
}

static bool send_data(struct file_call *f, struct slice data)
{
	f->bytes_sent += data.len;
	return service_send_data(f->service, data);
}

static bool send_piece(struct file_call *f)
{
	AUTO(buf_fini) struct buf piece = buf_new(RECORD_BODY_MAX);

	base64_get(&piece, slice_head(f->unsent, PIECE_TEXT_MAX));
	f->unsent = slice_skip(f->unsent, PIECE_TEXT_MAX);
	return send_data(f, buf_slice(&piece));
}

/* Only this lets the guest change a file. */
static void send_commit(void *owner)
{
	struct file_call *f = owner;

	f->all_sent = true;
	call_hold(f->call, &changing, f);
	service_send(f->service, RECORD_DONE, S(""));
}

static void send_more(void *owner)
{
	struct file_call *f = owner;
	bool room = true;

	while (room && (f->unsent.len > 0 || f->parts_begun < f->nparts))
		room = f->unsent.len > 0 ? send_piece(f) : send_part_head(f);
	if (f->call->route->body == BODY_STREAMED)
		call_pause(f->call, !room);
	else if (room && f->nparts > 0 && !f->all_sent)
		send_commit(f);
}

static void on_body(void *owner, struct slice data)
{
	struct file_call *f = owner;

	if (!send_data(f, data))
		call_pause(f->call, true);
}

static void on_caller_drain(void *owner)
{
	service_pause(((struct file_call *)owner)->service, false);
}

static const struct call_events *events_of(const struct file_call *f)
{
	static const struct call_events reading = {on_gone, on_caller_drain};

	static const struct call_events uploading = {on_gone, NULL, on_body,
						     send_commit};

	if (f->call->route->body == BODY_STREAMED)
		return &uploading;
	return f->answer->persists ? &changing : &reading;
}

static void start(struct call *c)
{
	static const struct service_ops ops = {on_record, on_service_end,
					       send_more};
	struct file_call *f = c->state;

	call_hold(c, events_of(f), f);
	f->service = service_start(c->server, c->sandbox->id, f->user,
				   f->argv.items, &ops, f);
	send_more(f);
}

void file_call_start(struct call *c)
{
	sandboxes_when_running(c, start);
}
