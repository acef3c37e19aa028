#include "sandbox/vault.h"

#include <limits.h>

#include "base/fd.h"
#include "base/mem.h"
#include "sandbox/settings.h"
#include "sandbox/vault_dial.h"
#include "wire/channel.h"
#include "wire/vault.h"

#define RETRY_MS 2
#define LOSSES_MAX 4 /* connections that close without an answer */
#define HELLO_MAX (PATH_MAX + KIB)

struct vault_call {
	struct loop *loop;
	struct vault_handler handler;
	char *home;
	uint8_t type;
	struct buf hello, fields; /* kept until the answer, for another try */

	struct channel *channel;
	bool welcomed, answered;
	unsigned losses;
	struct timer retry, deadline;
	struct deferred first_turn, report;
	struct err why;
};

/* May free the call. */
static void deliver(struct vault_call *c, struct vault_answer a)
{
	c->answered = true;
	timer_stop(&c->retry);
	timer_stop(&c->deadline);
	deferred_cancel(&c->first_turn);
	buf_fini(&c->fields);
	c->handler.on_answer(c->handler.owner, &a);
	closep(&a.fd);
}

static void on_report(struct deferred *d)
{
	struct vault_call *c = CONTAINER_OF(d, struct vault_call, report);
	struct err why = c->why; /* the handler may free c, then read this */

	deliver(c, (struct vault_answer){.error = &why, .fd = -1});
}

/* Ends the call, from the loop, for the reason in c->why. */
static void fail(struct vault_call *c)
{
	channel_free(TAKE(c->channel));
	timer_stop(&c->retry);
	timer_stop(&c->deadline);
	deferred_cancel(&c->first_turn);
	loop_defer(c->loop, &c->report, on_report);
}

static int on_welcome(void *owner, struct frame *f, struct err *e)
{
	struct vault_call *c = owner;

	c->welcomed = true;
	return frame_done(f, e);
}

static int on_done(void *owner, struct frame *f, struct err *e)
{
	struct vault_call *c = owner;
	uint8_t expected = c->type == VAULT_LEASE ? VAULT_LEASED : VAULT_DONE;

	if (!c->welcomed || c->answered || f->type != expected)
		return err_set(e, ERR_INVALID, "an answer out of turn");
	deliver(c, (struct vault_answer){.body = rd_rest(&f->body),
					 .fd = TAKE_FD(f->fd)});
	return 0;
}

static int on_failed(void *owner, struct frame *f, struct err *e)
{
	struct vault_call *c = owner;
	uint8_t code = rd_u8(&f->body);
	struct slice text = rd_str16(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	if (c->answered)
		return err_set(e, ERR_INVALID, "an answer out of turn");
	err_fill(&c->why, code <= ERR_UNAVAILABLE ? code : ERR_FAILED, "%.*s",
		 SLICE_FMT(text));
	fail(c);
	return 0;
}

/* A vault that was leaving as we came, or has crashed, is simply replaced. */
static void on_close(void *owner, const struct err *e)
{
	struct vault_call *c = owner;
	bool is_change = c->type == VAULT_SET || c->type == VAULT_REMOVE ||
			 c->type == VAULT_CREATE || c->type == VAULT_ROTATE ||
			 c->type == VAULT_UNGRANT;

	channel_free(TAKE(c->channel));
	if (c->answered)
		return;
	if (c->welcomed && is_change) {
		err_fill(
			&c->why, ERR_UNAVAILABLE,
			"the vault stopped before it confirmed the change, which may not have been made; try again");
		fail(c);
	} else if (++c->losses == LOSSES_MAX) {
		err_fill(&c->why, ERR_UNAVAILABLE,
			 "the vault keeps failing (%s); see %s/" VAULT_LOG,
			 e != NULL ? e->text : "it stops without answering",
			 c->home);
		fail(c);
	} else {
		timer_start(&c->retry, (uint64_t)RETRY_MS << c->losses);
	}
}

static const struct frame_rule rules[] = {
	{VAULT_WELCOME, false, on_welcome},
	{VAULT_DONE, false, on_done},
	{VAULT_LEASED, true, on_done},
	{VAULT_FAILED, false, on_failed},
};

static const struct channel_ops ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = VAULT_ANSWER_MAX,
	.max_queue = VAULT_REQUEST_MAX + HELLO_MAX + KIB,
	.wipe = true,
	.on_close = on_close,
};

static void attempt(struct vault_call *c)
{
	int fd = vault_dial(c->home, &c->why);

	if (fd >= 0) {
		c->welcomed = false;
		c->channel = channel_new(c->loop, fd, &ops, c);
		channel_send(c->channel, VAULT_HELLO, buf_slice(&c->hello));
		channel_send(c->channel, c->type, buf_slice(&c->fields));
	} else if (c->why.code == ERR_UNAVAILABLE) {
		timer_start(&c->retry, RETRY_MS);
	} else {
		fail(c);
	}
}

static void on_retry(struct timer *t)
{
	attempt(CONTAINER_OF(t, struct vault_call, retry));
}

static void on_deadline(struct timer *t)
{
	struct vault_call *c = CONTAINER_OF(t, struct vault_call, deadline);

	err_fill(&c->why, ERR_TIMEOUT,
		 "the vault of %s did not answer within %d seconds", c->home,
		 VAULT_CALL_MS / 1000);
	fail(c);
}

/* The caller may have blocked since it asked, as while a machine boots. */
static void on_first_turn(struct deferred *d)
{
	struct vault_call *c = CONTAINER_OF(d, struct vault_call, first_turn);

	loop_refresh(c->loop);
	timer_start(&c->deadline, VAULT_CALL_MS);
}

/* The caller writes the request's fields, then calls call_start(). */
static struct vault_call *call_new(struct loop *loop,
				   const struct vault_access *access,
				   uint8_t type, struct vault_handler handler)
{
	struct vault_call *c = NEW(struct vault_call);

	c->loop = loop;
	c->handler = handler;
	c->home = xstrdup(access->home);
	c->type = type;
	c->fields = buf_new_wiped(VAULT_REQUEST_MAX);
	c->hello = buf_new(HELLO_MAX);
	buf_be32(&c->hello, VAULT_PROTOCOL);
	buf_str8(&c->hello, slice_str(access->tenant));
	buf_str16(&c->hello, slice_str(access->master_key_file));
	timer_init(&c->retry, loop, on_retry);
	timer_init(&c->deadline, loop, on_deadline);
	return c;
}

static struct vault_call *call_start(struct vault_call *c)
{
	if (c->hello.bad || c->fields.bad) {
		err_fill(&c->why, ERR_LIMIT,
			 "a request is too long for the vault");
		fail(c);
	} else {
		loop_defer(c->loop, &c->first_turn, on_first_turn);
		attempt(c);
	}
	return c;
}

static struct vault_call *start_grant(struct vault_call *c,
				      const struct vault_access *access,
				      const char *sandbox_id,
				      struct slice policy)
{
	AUTO(buf_fini) struct buf settings = buf_new_wiped(VAULT_REQUEST_MAX);

	if (access->settings != NULL)
		settings_encode(access->settings, &settings);
	buf_str8(&c->fields, slice_str(sandbox_id));
	buf_str32(&c->fields, policy);
	buf_str32(&c->fields, buf_slice(&settings));
	buf_put(&c->fields, access->lent);
	c->fields.bad |= settings.bad;
	return call_start(c);
}

struct vault_call *vault_open(struct loop *loop,
			      const struct vault_access *access,
			      const char *sandbox_id, struct slice policy,
			      struct vault_handler handler)
{
	return start_grant(call_new(loop, access, VAULT_OPEN, handler), access,
			   sandbox_id, policy);
}

struct vault_call *vault_lease(struct loop *loop,
			       const struct vault_access *access,
			       const char *sandbox_id, struct slice policy,
			       struct vault_handler handler)
{
	return start_grant(call_new(loop, access, VAULT_LEASE, handler), access,
			   sandbox_id, policy);
}

struct vault_call *vault_webhook_secret(struct loop *loop,
					const struct vault_access *access,
					const char *key_id,
					struct vault_handler handler)
{
	struct vault_call *c =
		call_new(loop, access, VAULT_WEBHOOK_SECRET, handler);

	buf_str8(&c->fields, slice_str(key_id));
	return call_start(c);
}

struct vault_call *vault_request(struct loop *loop,
				 const struct vault_access *access,
				 uint8_t type, struct slice fields,
				 struct vault_handler handler)
{
	struct vault_call *c = call_new(loop, access, type, handler);

	buf_put(&c->fields, fields);
	return call_start(c);
}

struct waiter {
	struct loop *loop;
	struct buf *answer;
	struct err *e;
	int result;
};

static void on_awaited(void *owner, struct vault_answer *a)
{
	struct waiter *w = owner;

	if (a->error != NULL) {
		*w->e = *a->error;
	} else {
		w->result = 0;
		if (w->answer != NULL)
			buf_put(w->answer, a->body);
	}
	loop_stop(w->loop);
}

int vault_wait(const struct vault_access *access, uint8_t type,
	       struct slice fields, struct buf *answer, struct err *e)
{
	struct waiter w = {loop_new(), answer, e, -1};
	struct vault_call *call =
		vault_request(w.loop, access, type, fields,
			      (struct vault_handler){on_awaited, &w});

	loop_run(w.loop);
	vault_call_free(call);
	loop_free(w.loop);
	return w.result;
}

void vault_call_free(struct vault_call *call)
{
	if (call == NULL)
		return;
	channel_free(call->channel);
	timer_stop(&call->retry);
	timer_stop(&call->deadline);
	deferred_cancel(&call->first_turn);
	deferred_cancel(&call->report);
	buf_fini(&call->hello);
	buf_fini(&call->fields);
	free(call->home);
	free(call);
}
