#include "keeper/broker.h"

#include "base/mem.h"
#include "keeper/actions.h"
#include "keeper/uses.h"
#include "net/dial.h"
#include "wire/channel.h"
#include "wire/gateway.h"
#include "wire/vault.h"

/* Room for the roots, every name, a few policies, and the actions' results. */
#define QUEUE_MAX (24 * MIB + ACTIONS_AT_ONCE * ACTION_RESULT_MAX)

struct errand {
	LIST_ENTRY(errand) link;
	struct broker *broker;
	struct dial *dial;
	uint32_t id;
	struct endpoint to;
	uint64_t began_ms;
};

struct broker {
	const struct context *ctx;
	const struct broker_ops *ops;
	void *owner;
	struct dialler *dialler;
	struct actions *actions;
	uint32_t pool_first, pool_size;
	struct buf names; /* each as a str8 */
	size_t nnames;
	struct buf recipients; /* likewise */
	size_t nrecipients;
	struct uses uses;

	struct channel *channel; /* NULL while detached */
	LIST_HEAD(, errand) errands;
	size_t nerrands;
};

static void errand_free(struct errand *r)
{
	LIST_REMOVE(r, link);
	r->broker->nerrands--;
	dial_free(r->dial);
	free(r);
}

static void audit_dial(const struct errand *r, const struct dial_result *result)
{
	const struct context *ctx = r->broker->ctx;
	uint64_t now_ms = MAX(loop_now_ms(ctx->loop), r->began_ms);
	struct audit_record record = {
		.time_ms = r->began_ms,
		.duration_ms = (uint32_t)(now_ms - r->began_ms),
		.kind = AUDIT_DIAL,
		.verdict = AUDIT_ALLOW,
		.host = slice_str(r->to.host.text),
		.port = r->to.port,
		.address = slice_str(result->address),
		.rule = slice_str(result->rule),
	};

	if (result->fd < 0) {
		record.verdict = result->error.code == ERR_DENIED ? AUDIT_DENY
								  : AUDIT_ERROR;
		record.reason = slice_str(result->error.text);
		record.remedy = slice_str(result->remedy);
	}
	journal_add(ctx->journal, &record);
}

/* Or one that asks and never listens would use up our descriptors. */
static void pause_if_backed_up(struct channel *ch)
{
	if (channel_backlog(ch) > 0)
		channel_pause(ch, true);
}

static void answer(struct errand *r, struct dial_result *result)
{
	struct channel *ch = r->broker->channel;
	uint8_t room[sizeof(*result)];
	struct buf body = buf_over(room, sizeof(room));

	audit_dial(r, result);
	buf_be32(&body, r->id);
	if (result->fd >= 0) {
		bool waived = net_patterns_match(
			&r->broker->ctx->spec->settings.net.tls_waivers,
			&r->to);

		if (result->checked)
			buf_put(&body,
				slice_of(&result->peer, sizeof(result->peer)));
		channel_send_fd(ch,
				waived ? KEEPER_DIALLED_WAIVED : KEEPER_DIALLED,
				buf_slice(&body), TAKE_FD(result->fd));
	} else {
		buf_u8(&body, (uint8_t)result->error.code);
		buf_str16(&body, slice_str(result->error.text));
		buf_str16(&body, slice_str(result->remedy));
		channel_send(ch, KEEPER_DIAL_FAILED, buf_slice(&body));
	}
	pause_if_backed_up(ch);
	errand_free(r);
}

static void on_drain(void *owner)
{
	const struct broker *b = owner;

	channel_pause(b->channel, false);
}

/* Notes the deciding rule in *result, and turns it into a denial if need be. */
static bool admit(const struct errand *r, struct dial_result *result)
{
	struct admission a;

	policy_admit(r->broker->ctx->policy, (struct destination){.to = &r->to},
		     &a);
	result->rule = a.verdict.rule;
	if (!a.verdict.allow)
		err_fill(&result->error, ERR_DENIED, "%s", a.verdict.reason);
	return a.verdict.allow;
}

static const char *denies(void *owner, const struct addr *a, uint16_t port)
{
	const struct errand *r = owner;

	return policy_denies_addr(r->broker->ctx->policy, a, port);
}

static void on_dialled(void *owner, struct dial_result *result)
{
	struct errand *r = owner;
	struct dial_result denial = {.fd = -1};

	/* The policy may have been replaced meanwhile. */
	if (!admit(r, &denial)) {
		answer(r, &denial);
		return;
	}
	if (result->rule == NULL)
		result->rule = denial.rule;
	answer(r, result);
}

static int on_dial(void *owner, struct frame *f, struct err *e)
{
	static const struct dial_ops ops = {denies, on_dialled};
	struct broker *b = owner;
	struct dial_result denial = {.fd = -1};
	uint32_t id = rd_be32(&f->body);
	struct endpoint to = {.port = rd_be16(&f->body)};
	struct slice host = rd_str8(&f->body);

	if (frame_done(f, e) < 0 || host_parse(host, &to.host, e) < 0)
		return -1;
	if (to.port == 0)
		return err_set(e, ERR_INVALID, "a dial to port 0");
	if (b->nerrands == GATEWAY_DIALS_MAX)
		return err_set(e, ERR_LIMIT, "over %d dials at once",
			       GATEWAY_DIALS_MAX);

	struct errand *r = NEW(struct errand);
	r->broker = b;
	r->id = id;
	r->to = to;
	r->began_ms = loop_now_ms(b->ctx->loop);
	LIST_INSERT_HEAD(&b->errands, r, link);
	b->nerrands++;
	if (admit(r, &denial))
		r->dial = dial_start(b->dialler, &to, &ops, r);
	else
		answer(r, &denial);
	return 0;
}

static int add_name(struct broker *b, struct slice text, struct err *e)
{
	struct host name;

	if (host_parse(text, &name, e) < 0)
		return -1;
	if (name.is_addr)
		return err_set(e, ERR_INVALID, "an address in place of a name");
	if (b->nnames == MIN(GATEWAY_NAMES_MAX, b->pool_size))
		return err_set(e, ERR_LIMIT, "over %zu names", b->nnames);
	buf_str8(&b->names, slice_str(name.text));
	b->nnames++;
	return 0;
}

static int on_name(void *owner, struct frame *f, struct err *e)
{
	return add_name(owner, rd_rest(&f->body), e);
}

static int on_applied(void *owner, struct frame *f, struct err *e)
{
	const struct broker *b = owner;
	uint32_t generation = rd_be32(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	if (generation > b->ctx->generation)
		return err_set(e, ERR_INVALID, "a policy that was never sent");
	if (generation == b->ctx->generation)
		b->ops->on_applied(b->owner);
	return 0;
}

static int on_want_vault(void *owner, struct frame *f, struct err *e)
{
	const struct broker *b = owner;

	if (frame_done(f, e) < 0)
		return -1;
	b->ops->on_want_vault(b->owner);
	return 0;
}

static int on_audit(void *owner, struct frame *f, struct err *e)
{
	struct broker *b = owner;
	struct audit_record r;

	while (rd_more(&f->body)) {
		if (!audit_decode(&f->body, &r))
			return err_set(e, ERR_INVALID, "a malformed record");
		if (r.kind == AUDIT_DIAL || r.kind == AUDIT_SANDBOX)
			return err_set(e, ERR_INVALID,
				       "a record in the keeper's name");
		journal_add(b->ctx->journal, &r);
		uses_note(&b->uses, b->ctx, &r);
	}
	return 0;
}

static int on_action(void *owner, struct frame *f, struct err *e)
{
	const struct broker *b = owner;

	return actions_on_request(b->actions, f, e);
}

static void send_action_reply(void *owner, uint8_t type, struct slice body)
{
	const struct broker *b = owner;

	channel_send(b->channel, type, body);
	pause_if_backed_up(b->channel);
}

static void on_close(void *owner, const struct err *e)
{
	struct broker *b = owner;

	broker_detach(b);
	b->ops->on_close(b->owner, e);
}

static const struct frame_rule gateway_may_send[] = {
	{GATEWAY_NAME, false, on_name},
	{GATEWAY_APPLIED, false, on_applied},
	{GATEWAY_WANT_VAULT, false, on_want_vault},
	{GATEWAY_DIAL, false, on_dial},
	{GATEWAY_AUDIT, false, on_audit},
	{GATEWAY_ACTION, false, on_action},
};

static const struct channel_ops channel_ops = {
	.rules = gateway_may_send,
	.nrules = ARRAY_LEN(gateway_may_send),
	.max_body = GATEWAY_FRAME_MAX,
	.max_queue = QUEUE_MAX,
	.on_close = on_close,
	.on_drain = on_drain,
};

struct broker *broker_new(const struct context *ctx,
			  const struct broker_ops *ops, void *owner)
{
	struct broker *b = NEW(struct broker);

	b->ctx = ctx;
	b->ops = ops;
	b->owner = owner;
	b->dialler = dialler_new(ctx->loop, &ctx->spec->settings.net);
	b->actions =
		actions_new(ctx, (struct actions_reply){send_action_reply, b});
	b->pool_first = ctx->spec->settings.pool_first;
	b->pool_size = ctx->spec->settings.pool_size;
	b->names = buf_new((size_t)GATEWAY_NAMES_MAX * (1 + HOST_NAME_LEN));
	b->recipients =
		buf_new((size_t)GATEWAY_RECIPIENTS_MAX * (1 + HOST_NAME_LEN));
	return b;
}

void broker_free(struct broker *b)
{
	if (b == NULL)
		return;
	broker_detach(b);
	actions_free(b->actions);
	dialler_free(b->dialler);
	buf_fini(&b->names);
	buf_fini(&b->recipients);
	free(b);
}

void broker_attach(struct broker *b, int fd, struct slice system_roots)
{
	const struct spec *spec = b->ctx->spec;
	const struct slice roots[] = {spec->upstream_roots, system_roots};
	uint8_t room[16];
	struct buf setup = buf_over(room, sizeof(room));

	REQUIRE(b->channel == NULL);
	b->channel = channel_new(b->ctx->loop, fd, &channel_ops, b);
	buf_be32(&setup, b->pool_first);
	buf_be32(&setup, b->pool_size);
	buf_u8(&setup, spec->settings.scrub);
	channel_send(b->channel, KEEPER_SETUP, buf_slice(&setup));
	for (size_t i = 0; i < ARRAY_LEN(roots); i++)
		if (roots[i].len > 0)
			channel_send(b->channel, KEEPER_ROOTS, roots[i]);
	for (struct reader r = rd_new(buf_slice(&b->names)); rd_more(&r);)
		channel_send(b->channel, KEEPER_NAME, rd_str8(&r));
	for (struct reader r = rd_new(buf_slice(&b->recipients)); rd_more(&r);)
		channel_send(b->channel, KEEPER_RECIPIENT, rd_str8(&r));
	broker_send_policy(b);
}

void broker_detach(struct broker *b)
{
	struct dial_result abandoned = {.fd = -1};

	/* Its lookup, or its first packet, may have left already. */
	err_fill(&abandoned.error, ERR_FAILED,
		 "the gateway went away while it was under way");
	for (struct errand *r = LIST_FIRST(&b->errands), *next; r; r = next) {
		next = LIST_NEXT(r, link);
		audit_dial(r, &abandoned);
		errand_free(r);
	}
	actions_abandon(b->actions);
	channel_free(TAKE(b->channel));
}

static void note_recipient(struct broker *b, struct slice host)
{
	for (struct reader r = rd_new(buf_slice(&b->recipients)); rd_more(&r);)
		if (slice_eq(rd_str8(&r), host))
			return;
	if (b->nrecipients < GATEWAY_RECIPIENTS_MAX) {
		buf_str8(&b->recipients, host);
		b->nrecipients++;
	}
}

void broker_save(const struct broker *b, struct buf *out)
{
	buf_be32(out, b->pool_first);
	buf_be32(out, b->pool_size);
	buf_str32(out, buf_slice(&b->names));
	buf_str32(out, buf_slice(&b->recipients));
}

int broker_restore(struct broker *b, struct slice state, bool with_names,
		   struct err *e)
{
	struct reader in = rd_new(state);
	uint32_t first = rd_be32(&in), size = rd_be32(&in);
	struct reader names = rd_new(rd_str32(&in));
	struct reader recipients = rd_new(rd_str32(&in));
	struct host host;

	if (!rd_done(&in))
		return err_set(e, ERR_INVALID, "its names are malformed");
	if (with_names) {
		b->pool_first = first;
		b->pool_size = size;
	}
	while (with_names && rd_more(&names))
		if (add_name(b, rd_str8(&names), e) < 0)
			return -1;
	while (rd_more(&recipients)) {
		if (!vault_host_parse(rd_str8(&recipients), &host))
			return err_set(e, ERR_INVALID,
				       "a recipient is no host");
		note_recipient(b, slice_str(host.text));
	}
	return 0;
}

void broker_send_policy(struct broker *b)
{
	AUTO(buf_fini) struct buf body = buf_new(GATEWAY_INPUT_MAX);
	const struct binding *binding;

	for (size_t i = 0; (binding = policy_binding(b->ctx->policy, i)); i++)
		note_recipient(b, slice_str(binding->host->text));
	buf_be32(&body, b->ctx->generation);
	buf_put(&body, buf_slice(&b->ctx->policy_json));
	REQUIRE(!body.bad);
	channel_send(b->channel, KEEPER_POLICY, buf_slice(&body));
}

void broker_send_vault(struct broker *b, int fd)
{
	uint8_t room[sizeof(uint32_t)];
	struct buf body = buf_over(room, sizeof(room));

	buf_be32(&body, b->ctx->generation);
	channel_send_fd(b->channel, KEEPER_VAULT, buf_slice(&body), fd);
}

void broker_send_finish(struct broker *b)
{
	channel_send(b->channel, KEEPER_FINISH, S(""));
}

bool broker_is_backed_up(const struct broker *b)
{
	return channel_backlog(b->channel) > 0;
}
