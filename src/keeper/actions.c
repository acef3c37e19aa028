#include "keeper/actions.h"

#include <fcntl.h>

#include "base/fd.h"
#include "base/home.h"
#include "base/mem.h"
#include "wire/action.h"
#include "wire/gateway.h"

#define INTERVAL_MS (1000 / ACTIONS_PER_SECOND)
#define BURST_MS ((uint64_t)ACTIONS_BURST * INTERVAL_MS)
#define ASK_MAX (ACTION_FIELDS_MAX + ACTION_REQUEST_MAX)
#define ANSWER_MAX (ACTION_FIELDS_MAX + ACTION_RESULT_MAX)

struct action {
	LIST_ENTRY(action) link;
	struct actions *all;
	uint32_t id;
	char name[ACTION_NAME_LEN + 1];
	struct audit_record record;
	struct channel *server;
	struct timer deadline;
};

struct actions {
	const struct context *ctx;
	struct actions_reply reply;
	LIST_HEAD(, action) list;
	size_t count;
	/* Time earns credit, up to BURST_MS; an action costs INTERVAL_MS. */
	uint64_t credit_ms, credited_at_ms;
};

struct failure {
	uint16_t status;
	struct slice reason, remedy;
	struct slice detail; /* the application's words: not for the log */
};

static void finish(struct action *a)
{
	const struct context *ctx = a->all->ctx;
	uint64_t now_ms = MAX(loop_now_ms(ctx->loop), a->record.time_ms);

	a->record.duration_ms = (uint32_t)(now_ms - a->record.time_ms);
	journal_add(ctx->journal, &a->record);
	LIST_REMOVE(a, link);
	a->all->count--;
	timer_stop(&a->deadline);
	channel_free(a->server);
	free(a);
}

static void reply(const struct action *a, uint8_t type, const struct buf *body)
{
	REQUIRE(!body->bad);
	a->all->reply.send(a->all->reply.owner, type, buf_slice(body));
}

static void fail(struct action *a, struct failure why)
{
	AUTO(buf_fini) struct buf body = buf_new(ANSWER_MAX);
	struct slice told = why.detail.len > 0 ? why.detail : why.reason;

	buf_be32(&body, a->id);
	buf_be16(&body, why.status);
	buf_str16(&body, slice_head(told, ACTION_REASON_LEN));
	buf_str16(&body, why.remedy);
	reply(a, KEEPER_ACTION_FAILED, &body);
	a->record.verdict = why.status < 500 ? AUDIT_DENY : AUDIT_ERROR;
	a->record.status = why.status;
	a->record.reason = why.reason;
	a->record.remedy = why.remedy;
	finish(a);
}

static int on_result(void *owner, struct frame *f, UNUSED struct err *e)
{
	struct action *a = owner;
	struct slice result = rd_rest(&f->body);
	AUTO(buf_fini) struct buf body = buf_new(sizeof(a->id) + ANSWER_MAX);

	buf_be32(&body, a->id);
	buf_put(&body, result);
	reply(a, KEEPER_ACTION_RESULT, &body);
	a->record.verdict = AUDIT_ALLOW;
	a->record.status = 200;
	a->record.bytes_received = result.len;
	finish(a);
	return 0;
}

static int on_failed(void *owner, struct frame *f, struct err *e)
{
	struct failure why = {.status = rd_be16(&f->body)};

	why.reason = rd_str16(&f->body);
	why.detail = rd_str16(&f->body);
	f->body.bad |= why.status < 400 || why.status > 599;
	if (frame_done(f, e) < 0)
		return -1;
	fail(owner, why);
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	fail(owner,
	     (struct failure){
		     502,
		     S("the server went away before it answered; the action may or may not have been carried out")});
}

static void on_deadline(struct timer *t)
{
	fail(CONTAINER_OF(t, struct action, deadline),
	     (struct failure){
		     504,
		     S("the application did not answer in time; the action may or may not have been carried out")});
}

static const struct frame_rule server_may_send[] = {
	{ACTION_RESULT, false, on_result},
	{ACTION_FAILED, false, on_failed},
};

static const struct channel_ops channel_ops = {
	.rules = server_may_send,
	.nrules = ARRAY_LEN(server_may_send),
	.max_body = ANSWER_MAX,
	.max_queue = 2 * ASK_MAX,
	.on_close = on_close,
};

static int connect_to_server(const struct context *ctx)
{
	AUTO(closep)
	int home = open(ctx->vault.home, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct err ignored;

	return home < 0 ? -1 : home_connect_now(home, ACTION_SOCKET, &ignored);
}

static void ask(struct action *a, struct slice request)
{
	const struct context *ctx = a->all->ctx;
	AUTO(buf_fini) struct buf body = buf_new(ASK_MAX);
	int fd = connect_to_server(ctx);

	if (fd < 0) {
		fail(a,
		     (struct failure){
			     503,
			     S("no server is listening; the action was not delivered"),
			     S("start `airlock serve`")});
		return;
	}
	buf_be32(&body, ACTION_PROTOCOL);
	buf_str8(&body, slice_str(ctx->vault.tenant));
	buf_str8(&body, slice_str(ctx->spec->name));
	buf_str8(&body, slice_str(a->name));
	buf_put(&body, request);
	REQUIRE(!body.bad);
	a->server = channel_new(ctx->loop, fd, &channel_ops, a);
	channel_send(a->server, ACTION_ASK, buf_slice(&body));
	timer_start(&a->deadline, ACTION_MS);
}

static bool is_listed(const struct strings *listed, const char *name)
{
	for (size_t i = 0; i < listed->n; i++)
		if (strcmp(listed->items[i], name) == 0)
			return true;
	return false;
}

static bool spend_credit(struct actions *all)
{
	uint64_t now_ms = loop_now_ms(all->ctx->loop);
	uint64_t earned_ms = now_ms - MIN(now_ms, all->credited_at_ms);

	all->credited_at_ms = now_ms;
	all->credit_ms = MIN(all->credit_ms + earned_ms, BURST_MS);
	if (all->credit_ms < INTERVAL_MS)
		return false;
	all->credit_ms -= INTERVAL_MS;
	return true;
}

/* A status of 0 lets it pass. */
static struct failure judge(struct action *a)
{
	const struct strings *listed = &a->all->ctx->spec->actions;

	if (listed->n == 0)
		return (struct failure){
			403, S("this sandbox has no host actions"),
			S("make it through `airlock serve`, with the action in \"actions\"")};
	if (!is_listed(listed, a->name))
		return (struct failure){
			403, S("the action is not listed for this sandbox"),
			S("add it to \"actions\"")};
	if (!spend_credit(a->all))
		return (struct failure){
			429, S("too many actions in a short time"),
			S("it was not delivered; send it again later")};
	return (struct failure){0};
}

static struct action *action_new(struct actions *all, uint32_t id,
				 struct slice name)
{
	struct action *a = NEW(struct action);

	a->all = all;
	a->id = id;
	REQUIRE(slice_to_str(name, a->name, sizeof(a->name)));
	a->record = (struct audit_record){
		.time_ms = loop_now_ms(all->ctx->loop),
		.kind = AUDIT_ACTION,
		.host = S(POLICY_RESERVED_HOST),
		.action = slice_str(a->name),
	};
	timer_init(&a->deadline, all->ctx->loop, on_deadline);
	LIST_INSERT_HEAD(&all->list, a, link);
	all->count++;
	return a;
}

int actions_on_request(struct actions *all, struct frame *f, struct err *e)
{
	uint32_t id = rd_be32(&f->body);
	struct slice name = rd_str8(&f->body);
	struct slice request = rd_rest(&f->body);

	if (frame_done(f, e) < 0 || action_name_check(name, e) < 0)
		return -1;
	if (request.len > ACTION_REQUEST_MAX)
		return err_set(e, ERR_LIMIT, "an action of over %zu bytes",
			       ACTION_REQUEST_MAX);
	if (all->count == ACTIONS_AT_ONCE)
		return err_set(e, ERR_LIMIT, "over %d actions at once",
			       ACTIONS_AT_ONCE);

	struct action *a = action_new(all, id, name);
	struct failure why = judge(a);

	a->record.bytes_sent = request.len;
	if (why.status != 0)
		fail(a, why);
	else
		ask(a, request);
	return 0;
}

void actions_abandon(struct actions *all)
{
	for (struct action *a = LIST_FIRST(&all->list), *next; a; a = next) {
		next = LIST_NEXT(a, link);
		a->record.verdict = AUDIT_ERROR;
		a->record.reason =
			S("the gateway went away while it was under way");
		finish(a);
	}
}

struct actions *actions_new(const struct context *ctx,
			    struct actions_reply reply)
{
	struct actions *all = NEW(struct actions);

	all->ctx = ctx;
	all->reply = reply;
	all->credit_ms = BURST_MS;
	return all;
}

void actions_free(struct actions *all)
{
	actions_abandon(all);
	free(all);
}
