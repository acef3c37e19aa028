#include "gateway/action.h"

#include <jansson.h>

#include "base/mem.h"
#include "crypto/crypto.h"
#include "gateway/answer.h"
#include "gateway/journal.h"
#include "wire/action_json.h"
#include "wire/gateway.h"

struct action {
	struct activity activity;
	TAILQ_ENTRY(action) link;
	struct action_list *list; /* that it is on, or NULL */
	const struct route *route;
	struct http_stream *guest; /* NULL once gone */
	struct http_msg head;
	struct buf request;
	char name[ACTION_NAME_LEN + 1];
	uint32_t id;
};

TAILQ_HEAD(action_list, action);

struct actions {
	struct action_list queued, asked;
	size_t unanswered; /* counts abandoned ones too */
	uint32_t last_id;
};

struct actions *actions_new(void)
{
	struct actions *all = NEW(struct actions);
	uint32_t seed = 0;

	/* Left to itself, jansson would open a file for this. */
	crypto_random(&seed, sizeof(seed));
	json_object_seed(seed | 1);
	TAILQ_INIT(&all->queued);
	TAILQ_INIT(&all->asked);
	return all;
}

void actions_free(struct actions *all)
{
	REQUIRE(TAILQ_EMPTY(&all->queued) && TAILQ_EMPTY(&all->asked));
	free(all);
}

static void move_to(struct action *a, struct action_list *list)
{
	if (a->list != NULL)
		TAILQ_REMOVE(a->list, a, link);
	a->list = list;
	if (list != NULL)
		TAILQ_INSERT_TAIL(list, a, link);
}

static void finish(struct action *a)
{
	activity_end(&a->activity);
	move_to(a, NULL);
	if (a->guest != NULL)
		a->guest->ops->close(a->guest);
	http_msg_fini(&a->head);
	buf_fini(&a->request);
	free(a);
}

static void answer_failure(struct action *a, const struct refusal *why)
{
	answer_refusal(a->guest, why, &a->route->to);
	finish(a);
}

/* The keeper records the requests that reach it, and we the others. */
static void refuse(struct action *a, const struct refusal *why)
{
	struct audit_record record = {.status = why->status,
				      .method = a->head.method};
	struct slice target = a->head.target;

	route_record(a->route, &record);
	refusal_record(why, &record);
	record.kind = AUDIT_HTTP;
	record.path = slice_cut(&target, '?');
	journal_add(a->activity.gateway->journal, &record);
	answer_failure(a, why);
}

static void ask(struct action *a)
{
	struct gateway *g = a->activity.gateway;
	struct actions *all = g->actions;
	AUTO(buf_fini) struct buf body = buf_new(GATEWAY_FRAME_MAX);

	move_to(a, &all->asked);
	all->unanswered++;
	a->id = ++all->last_id;
	buf_be32(&body, a->id);
	buf_str8(&body, slice_str(a->name));
	buf_put(&body, buf_slice(&a->request));
	REQUIRE(!body.bad);
	buf_fini(&a->request);
	channel_send(g->keeper, GATEWAY_ACTION, buf_slice(&body));
}

static void ask_queued(struct actions *all)
{
	while (all->unanswered < ACTIONS_AT_ONCE && !TAILQ_EMPTY(&all->queued))
		ask(TAILQ_FIRST(&all->queued));
}

/* NULL if the guest has given it up. */
static struct action *find_answered(struct actions *all, uint32_t id)
{
	struct action *a = TAILQ_FIRST(&all->asked);

	while (a != NULL && a->id != id)
		a = TAILQ_NEXT(a, link);
	all->unanswered -= all->unanswered > 0;
	ask_queued(all);
	return a;
}

int actions_on_result(struct actions *all, struct frame *f, struct err *e)
{
	uint32_t id = rd_be32(&f->body);
	struct slice result = rd_rest(&f->body);
	struct refusal why;

	if (frame_done(f, e) < 0)
		return -1;

	struct action *a = find_answered(all, id);

	if (a == NULL)
		return 0;
	if (budget_charge(&a->activity.gateway->budget, result.len, &why) < 0) {
		refuse(a, &why);
		return 0;
	}
	answer_json(a->guest, 200, result);
	finish(a);
	return 0;
}

int actions_on_failed(struct actions *all, struct frame *f, struct err *e)
{
	uint32_t id = rd_be32(&f->body);
	uint16_t status = rd_be16(&f->body);
	struct slice reason = rd_str16(&f->body);
	struct slice remedy = rd_str16(&f->body);
	struct refusal why;

	f->body.bad |= status < 400 || status > 599;
	if (frame_done(f, e) < 0)
		return -1;
	refusal_fill(&why, status, "%.*s", SLICE_FMT(reason));
	refusal_advise(&why, "%.*s", SLICE_FMT(remedy));

	struct action *a = find_answered(all, id);

	if (a != NULL)
		answer_failure(a, &why);
	return 0;
}

static int refuse_size(struct refusal *why)
{
	return refusal_set(why, 413, "an action's request is over %zu bytes",
			   ACTION_REQUEST_MAX);
}

/* One that is too long is still read, since its sender may not be listening. */
static void on_body(void *owner, struct slice data)
{
	struct action *a = owner;
	struct refusal why;

	buf_put(&a->request, data);
	if (budget_charge(&a->activity.gateway->budget, data.len, &why) < 0)
		refuse(a, &why);
}

static int check_body(struct action *a, struct refusal *why)
{
	struct err e;

	if (a->request.bad)
		return refuse_size(why);
	if (action_json_name(buf_slice(&a->request), a->name, &e) < 0)
		return refusal_set(why, 400, "%s", e.text);
	return 0;
}

static void on_end(void *owner, UNUSED struct http_msg *trailers)
{
	struct action *a = owner;
	struct actions *all = a->activity.gateway->actions;
	struct refusal why;

	if (check_body(a, &why) < 0) {
		refuse(a, &why);
		return;
	}
	move_to(a, &all->queued);
	ask_queued(all);
}

static void on_drain(UNUSED void *owner)
{
}

static void on_error(void *owner, UNUSED const struct err *e,
		     UNUSED enum http_fate fate)
{
	struct action *a = owner;

	a->guest = NULL;
	finish(a);
}

static void stop(struct activity *activity)
{
	finish(CONTAINER_OF(activity, struct action, activity));
}

static bool awaits_continue(const struct action *a)
{
	return http_lists(&a->head, S("expect"), S("100-continue"));
}

static int check_head(struct action *a, const struct err *fault,
		      struct refusal *why)
{
	struct slice target = a->head.target;
	struct slice path = slice_cut(&target, '?');
	struct host name;

	if (fault != NULL)
		return refusal_set(why, fault->code == ERR_LIMIT ? 431 : 400,
				   "%s", fault->text);
	if (budget_charge(&a->activity.gateway->budget, HTTP_HEAD_MAX, why) <
		    0 ||
	    route_check_request(a->route, &a->head, &name, why) < 0)
		return -1;
	if (!slice_eq(path, S("/")) && !slice_eq(path, S("/actions")))
		return refusal_set(why, 404, "actions are at /actions");
	if (!slice_eq(a->head.method, S("POST")))
		return refusal_set(why, 405, "an action is a POST");
	if (!a->head.has_body)
		return check_body(a, why);
	if (awaits_continue(a) && a->head.length > ACTION_REQUEST_MAX)
		return refuse_size(why);
	return 0;
}

void action_start(struct gateway *g, const struct route *route,
		  struct http_stream *guest, struct http_msg *head,
		  const struct err *fault)
{
	static const struct activity_ops ops = {.stop = stop};
	static const struct http_stream_events events = {NULL, on_body, on_end,
							 on_drain, on_error};
	struct action *a = NEW(struct action);
	struct refusal why;

	activity_begin(&a->activity, g, &ops);
	a->route = route;
	a->guest = guest;
	guest->events = &events;
	guest->owner = a;
	a->head = *head;
	*head = (struct http_msg){0};
	a->request = buf_new(ACTION_REQUEST_MAX);
	if (check_head(a, fault, &why) < 0)
		refuse(a, &why);
	else if (awaits_continue(a))
		guest->ops->send_head(guest, &(struct http_msg){.status = 100});
}
