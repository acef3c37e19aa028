#include "server/tasks/actions.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/mem.h"
#include "server/field.h"
#include "server/fleet/fleet.h"
#include "server/log.h"
#include "server/tasks/splice.h"
#include "server/tasks/webhook.h"
#include "wire/action_json.h"
#include "wire/channel.h"
#include "wire/vault.h"

#define UNDER_WAY_MAX 1024 /* of all sandboxes; more wait to be accepted */
#define TENANT_UNDER_WAY_MAX 256
#define ACCEPT_PAUSE_MS 50
#define EVENT_MAX (ACTION_REQUEST_MAX + 256 * KIB) /* with the metadata */
/* The keeper has a deadline. This one is for a keeper that has stalled. */
#define PATIENCE_MS (ACTION_MS + 5000)

struct action {
	LIST_ENTRY(action) link;
	struct actions *all; /* NULL once it is over, but for its job */
	const struct server *server;
	struct channel *keeper;
	struct timer patience;
	struct arena arena;

	const char *tenant, *sandbox_id; /* set once it has been asked for */
	struct slice name, request;

	/* JSON from outside is parsed on a worker. */
	struct job job;
	bool at_work;
	void (*after_work)(struct action *a);
	struct sandbox_row *sandbox;
	uint16_t status;     /* of the webhook's answer, */
	struct slice answer; /* and its body */
	uint16_t failure;    /* a status, if the worker found fault, */
	struct err reason;   /* and the rest of what fail_with() takes */
	struct slice detail;

	char id[ID_SIZE];
	struct buf event;
	struct webhook *webhook;
	bool awaits_post;
};

struct actions {
	struct server *server;
	int listener;
	struct watch io;
	struct timer accept_pause;
	struct webhooks *webhooks;
	LIST_HEAD(, action) list;
	size_t count;
	LIST_HEAD(, action_stream) streams;
};

static void action_free(struct action *a)
{
	buf_fini(&a->event);
	arena_fini(&a->arena);
	free(a);
}

static void action_end(struct action *a)
{
	struct actions *all = TAKE(a->all);

	LIST_REMOVE(a, link);
	all->count--;
	timer_stop(&a->patience);
	webhook_free(a->webhook);
	channel_free(a->keeper);
	if (!a->at_work)
		action_free(a);
}

/* The keeper hangs up when it has read this, which ends the action. */
static void reply(struct action *a, uint8_t type, struct slice body)
{
	a->awaits_post = false;
	channel_send(a->keeper, type, body);
	webhook_free(TAKE(a->webhook));
	buf_fini(&a->event);
}

/* The reason is audited. The sandbox is told the detail, if there is one. */
static void fail_with(struct action *a, uint16_t status, const char *reason,
		      struct slice detail)
{
	AUTO(buf_fini) struct buf body = buf_new(2 * ACTION_FIELDS_MAX);

	buf_be16(&body, status);
	buf_str16(&body, slice_head(slice_str(reason), ACTION_REASON_LEN));
	buf_str16(&body, slice_head(detail, ACTION_REASON_LEN));
	reply(a, ACTION_FAILED, buf_slice(&body));
}

static void fail(struct action *a, uint16_t status, const char *reason)
{
	fail_with(a, status, reason, S(""));
}

static void on_work_done(struct job *j)
{
	struct action *a = CONTAINER_OF(j, struct action, job);

	a->at_work = false;
	if (a->all == NULL)
		action_free(a);
	else if (a->failure != 0)
		fail_with(a, a->failure, a->reason.text, a->detail);
	else
		a->after_work(a);
}

/* after() runs unless work() has set a failure. */
static void start_work(struct action *a, void (*work)(struct job *j),
		       void (*after)(struct action *a))
{
	a->at_work = true;
	a->after_work = after;
	a->job = (struct job){work, on_work_done};
	workers_submit(a->server->workers, &a->job);
}

/* By webhook. */

/* Nothing else of a failure is passed on: a debugging page may hold a key. */
static struct slice error_in_answer(struct action *a)
{
	AUTO(json_freep) json_t *body = NULL;

	body = json_loadb((const char *)a->answer.ptr, a->answer.len, 0, NULL);
	return arena_copy(&a->arena,
			  json_slice(json_object_get(body, "error")));
}

static void check_answer(struct job *j)
{
	struct action *a = CONTAINER_OF(j, struct action, job);

	if (a->status < 200 || a->status > 299) {
		a->failure = 502;
		a->detail = error_in_answer(a);
		err_fill(&a->reason, ERR_FAILED, "the application answered %u",
			 a->status);
	} else if (action_json_check(a->answer, &a->reason) < 0) {
		a->failure = 502;
		err_prefix(&a->reason, "the application's answer");
	}
}

static void pass_answer_on(struct action *a)
{
	reply(a, ACTION_RESULT, a->answer);
}

static void fail_to_deliver(struct action *a,
			    const struct single_answer *answer)
{
	AUTO(freep) char *reason = NULL;

	reason = xasprintf("the webhook %s: %s",
			   answer->sent ? "was sent, but failed"
					: "was not sent",
			   answer->error->text);
	fail(a, answer->error->code == ERR_DENIED ? 403 : 502, reason);
}

static void on_webhook_answer(void *owner, const struct single_answer *answer)
{
	struct action *a = owner;

	if (answer->error != NULL) {
		fail_to_deliver(a, answer);
		return;
	}
	a->status = answer->status;
	a->answer = answer->body.len > 0 ? arena_copy(&a->arena, answer->body)
					 : S("null");
	start_work(a, check_answer, pass_answer_on);
}

static void send_webhook(struct action *a)
{
	const struct sandbox_row *row = a->sandbox;
	struct webhook_message m = {
		.trusted = row->webhook_trusted,
		.tenant = row->tenant,
		.key_id = row->key_id,
		.id = a->id,
		.body = buf_slice(&a->event),
	};
	struct err e;

	if (webhook_url_parse(slice_str(row->webhook_url), &m.url, &e) < 0)
		fail(a, 502, e.text);
	else
		a->webhook = webhook_send(a->all->webhooks, &m,
					  on_webhook_answer, a);
}

/* On a task's stream. */

void action_stream_open(struct action_stream *s, struct server *server,
			const char *sandbox_id,
			bool (*deliver)(struct action_stream *s,
					struct slice event))
{
	s->sandbox_id = sandbox_id;
	s->deliver = deliver;
	LIST_INSERT_HEAD(&server->actions->streams, s, link);
}

void action_stream_close(struct action_stream *s)
{
	if (TAKE(s->sandbox_id) != NULL)
		LIST_REMOVE(s, link);
}

static void send_event(struct action *a)
{
	struct action_stream *s = LIST_FIRST(&a->all->streams);

	while (s != NULL && strcmp(s->sandbox_id, a->sandbox->id) != 0)
		s = LIST_NEXT(s, link);
	if (s == NULL)
		fail(a, 503,
		     "nobody takes this sandbox's actions: give it a webhook_url, or stream the task");
	else if (!s->deliver(s, buf_slice(&a->event)))
		fail(a, 503,
		     "the task's stream is not being read; the action was not delivered");
	else
		a->awaits_post = true;
}

static struct action *find_awaiting(const struct call *c, const char *id)
{
	struct action *a = NULL;

	LIST_FOREACH(a, &c->server->actions->list, link)
		if (a->awaits_post && strcmp(a->id, id) == 0 &&
		    strcmp(a->tenant, c->principal.tenant) == 0)
			break;
	return a;
}

static int take_answer(struct call *c)
{
	AUTO(buf_fini) struct buf text = buf_new(ACTION_RESULT_MAX);
	const json_t *result = json_object_get(c->json, "result");
	const char *id = NULL, *error = NULL;

	if (call_id(c, "action_id", ACTION_ID_PREFIX, &id) < 0 ||
	    field_string(c, FIELD("error", .min = 1), &error) < 0)
		return -1;
	if (error == NULL ? result == NULL
			  : result != NULL && !json_is_null(result))
		return call_fail_field(c, API_INVALID, "result",
				       "give either result or error");
	if (error == NULL)
		json_put(&text, result);
	if (text.bad)
		return call_fail_field(c, API_TOO_LARGE, "result",
				       "result is over %zu bytes", text.cap);

	struct action *a = find_awaiting(c, id);

	if (a == NULL)
		return call_fail(
			c, API_NOT_FOUND,
			"no such action is waiting: it may have been answered, or have run out of time");
	if (error != NULL)
		fail_with(a, 502, "the application answered with an error",
			  slice_str(error));
	else
		reply(a, ACTION_RESULT, buf_slice(&text));
	return 0;
}

void actions_answer(struct call *c)
{
	if (take_answer(c) == 0)
		call_answer(c, 200, json_pack("{sb}", "ok", true));
}

/* From the keeper. */

static void make_event(struct action *a)
{
	AUTO(json_freep) json_t *about = NULL;
	const char *metadata = a->sandbox->metadata;

	id_new(ACTION_ID_PREFIX, a->id);
	fleet_mark_id(a->server, a->id);
	about = json_pack("{ss ss so ss so so}", "type", "host_action", "id",
			  a->id, "timestamp", json_time(now_ms()), "sandbox_id",
			  a->sandbox->id, "metadata",
			  json_stored(metadata != NULL ? metadata : "{}"),
			  "action", json_bytes(a->name));
	splice_open(&a->event, about, "data");
	splice_value(&a->event, a->request);
	buf_str(&a->event, "}");
	REQUIRE(!a->event.bad);
}

static int find_sandbox(struct db *db, void *arg, struct err *e)
{
	struct action *a = arg;

	return sandbox_row_get(db, a->sandbox_id, &a->arena, &a->sandbox, e);
}

/* The keeper has judged a name, which the gateway chose. Is it the JSON's? */
static int vet(struct action *a, struct err *e)
{
	char name[ACTION_NAME_LEN + 1];

	if (action_json_name(a->request, name, e) < 0)
		return -1;
	if (!slice_eq(a->name, slice_str(name)))
		return err_set(e, ERR_INVALID,
			       "the request is for another action");
	if (server_transact(a->server, false, find_sandbox, a, e) < 0) {
		server_log_error("action_lookup_failed", e);
		return err_set(e, ERR_FAILED,
			       "the server could not read its database");
	}
	if (a->sandbox == NULL || strcmp(a->sandbox->tenant, a->tenant) != 0)
		return err_set(e, ERR_INVALID,
			       "the server does not know this sandbox");
	make_event(a);
	return 0;
}

static void check_request(struct job *j)
{
	struct action *a = CONTAINER_OF(j, struct action, job);

	if (vet(a, &a->reason) < 0)
		a->failure = a->reason.code == ERR_INVALID ? 403 : 503;
}

static void hand_over(struct action *a)
{
	if (a->sandbox->webhook_url != NULL)
		send_webhook(a);
	else
		send_event(a);
}

static size_t count_for_tenant(const struct action *a)
{
	const struct action *other;
	size_t count = 0;

	LIST_FOREACH(other, &a->all->list, link)
		count += other->tenant != NULL &&
			 strcmp(other->tenant, a->tenant) == 0;
	return count;
}

static int on_ask(void *owner, struct frame *f, struct err *e)
{
	struct action *a = owner;

	if (a->tenant != NULL)
		return err_set(e, ERR_INVALID, "a second action");
	if (rd_be32(&f->body) != ACTION_PROTOCOL) {
		fail(a, 503, "the sandbox is of another version of airlock");
		return 0;
	}
	a->tenant = arena_str(&a->arena, rd_str8(&f->body));
	a->sandbox_id = arena_str(&a->arena, rd_str8(&f->body));
	a->name = arena_copy(&a->arena, rd_str8(&f->body));
	a->request = arena_copy(&a->arena, rd_rest(&f->body));
	if (frame_done(f, e) < 0)
		return -1;
	if (count_for_tenant(a) > TENANT_UNDER_WAY_MAX)
		fail(a, 429, "the tenant has too many actions under way");
	else
		start_work(a, check_request, hand_over);
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	action_end(owner);
}

static void on_patience_over(struct timer *t)
{
	action_end(CONTAINER_OF(t, struct action, patience));
}

static const struct frame_rule keeper_may_send[] = {
	{ACTION_ASK, false, on_ask},
};

static const struct channel_ops channel_ops = {
	.rules = keeper_may_send,
	.nrules = ARRAY_LEN(keeper_may_send),
	.max_body = ACTION_FIELDS_MAX + ACTION_REQUEST_MAX,
	.max_queue = ACTION_FIELDS_MAX + ACTION_RESULT_MAX,
	.on_close = on_close,
};

static void action_begin(struct actions *all, int fd)
{
	struct action *a = NEW(struct action);

	a->all = all;
	a->server = all->server;
	a->event = buf_new(EVENT_MAX);
	a->keeper = channel_new(all->server->loop, fd, &channel_ops, a);
	timer_init(&a->patience, all->server->loop, on_patience_over);
	timer_start(&a->patience, PATIENCE_MS);
	LIST_INSERT_HEAD(&all->list, a, link);
	all->count++;
}

static void on_connection(struct watch *w, UNUSED int events)
{
	struct actions *all = CONTAINER_OF(w, struct actions, io);
	AUTO(closep) int fd = -1;

	if (all->count < UNDER_WAY_MAX)
		fd = accept4(all->listener, NULL, NULL, SOCK_CLOEXEC);
	if (fd < 0) {
		watch_stop(w);
		timer_start(&all->accept_pause, ACCEPT_PAUSE_MS);
	} else if (vault_peer_is_us(fd)) {
		action_begin(all, TAKE_FD(fd));
	}
}

static void on_accept_pause_over(struct timer *t)
{
	watch_set(&CONTAINER_OF(t, struct actions, accept_pause)->io,
		  WATCH_READ);
}

static int start(struct server *s, struct err *e)
{
	int listener = home_listen(s->settings->home.fd, ACTION_SOCKET, e);

	if (listener < 0)
		return -1;

	struct actions *all = NEW(struct actions);

	all->server = s;
	all->listener = listener;
	all->webhooks = webhooks_new(s);
	watch_init(&all->io, s->loop, listener, on_connection);
	watch_set(&all->io, WATCH_READ);
	timer_init(&all->accept_pause, s->loop, on_accept_pause_over);
	s->actions = all;
	return 0;
}

static void stop(struct server *s)
{
	struct actions *all = TAKE(s->actions);

	if (all == NULL)
		return;
	for (struct action *a = LIST_FIRST(&all->list), *next; a; a = next) {
		next = LIST_NEXT(a, link);
		action_end(a);
	}
	watch_stop(&all->io);
	timer_stop(&all->accept_pause);
	closep(&all->listener);
	webhooks_free(all->webhooks);
	free(all);
}

const struct part tasks_part = {.start = start, .stop = stop};
