#include "gateway/lease.h"

#include "base/mem.h"
#include "crypto/secret.h"
#include "gateway/leaves.h"
#include "wire/channel.h"

struct lease {
	struct gateway *gateway;
	struct channel *channel; /* or NULL */
	bool ready;
	struct timer patience; /* runs while borrowers wait for the vault */
	bool overdue;	       /* during the review after it has run out */
};

static int on_secret(void *owner, struct frame *f, struct err *e)
{
	const struct lease *l = owner;
	struct slice reference = rd_str8(&f->body);
	uint8_t state = rd_u8(&f->body);
	struct slice value = rd_str32(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	return credentials_set(l->gateway->credentials, reference,
			       (enum lease_state)state, value, e);
}

static int on_fetched(void *owner, struct frame *f, struct err *e)
{
	const struct lease *l = owner;
	struct slice reference = rd_str8(&f->body);
	uint8_t state = rd_u8(&f->body);
	uint64_t until_ms = rd_be64(&f->body);
	struct slice text = rd_str32(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	return credentials_set_fetched(l->gateway->credentials, reference,
				       (enum lease_state)state, text, until_ms,
				       e);
}

static int on_retired(void *owner, struct frame *f, struct err *e)
{
	const struct lease *l = owner;
	struct slice value = rd_rest(&f->body);

	if (value.len == 0 || value.len > SECRET_LEN_MAX)
		return err_set(e, ERR_INVALID, "not a secret's length");
	credentials_scrub(l->gateway->credentials, value);
	return 0;
}

static int on_sync(void *owner, struct frame *f, struct err *e)
{
	struct lease *l = owner;

	if (frame_done(f, e) < 0)
		return -1;
	l->ready = true;
	if (credentials_awaited(l->gateway->credentials))
		timer_start(&l->patience, LEASE_FETCH_MS);
	else
		timer_stop(&l->patience);
	gateway_review(l->gateway);
	channel_send(l->channel, LEASE_SYNCED, S(""));
	return 0;
}

static int on_certificate(void *owner, struct frame *f, struct err *e)
{
	const struct lease *l = owner;
	uint32_t id = rd_be32(&f->body);
	struct slice der = rd_rest(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	leaves_deliver(l->gateway->leaves, id, der);
	gateway_review(l->gateway);
	return 0;
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	struct lease *l = owner;

	lease_drop(l);
	channel_send(l->gateway->keeper, GATEWAY_WANT_VAULT, S(""));
}

static void on_patience_over(struct timer *t)
{
	struct lease *l = CONTAINER_OF(t, struct lease, patience);

	if (l->ready)
		on_close(l, NULL);
	l->overdue = true;
	gateway_review(l->gateway);
	l->overdue = false;
}

static const struct frame_rule vault_may_send[] = {
	{LEASE_FETCHED, false, on_fetched},
	{LEASE_RETIRED, false, on_retired},
	{LEASE_SECRET, false, on_secret},
	{LEASE_SYNC, false, on_sync},
	{LEASE_CERTIFICATE, false, on_certificate},
};

static const struct channel_ops channel_ops = {
	.rules = vault_may_send,
	.nrules = ARRAY_LEN(vault_may_send),
	.max_body = SECRET_LEN_MAX + KIB,
	.max_queue = MIB,
	.wipe = true,
	.on_close = on_close,
};

struct lease *lease_new(struct gateway *g)
{
	struct lease *l = NEW(struct lease);

	l->gateway = g;
	timer_init(&l->patience, g->loop, on_patience_over);
	return l;
}

void lease_free(struct lease *l)
{
	timer_stop(&l->patience);
	channel_free(l->channel);
	free(l);
}

void lease_attach(struct lease *l, int fd)
{
	lease_drop(l);
	l->channel = channel_new(l->gateway->loop, fd, &channel_ops, l);
}

void lease_drop(struct lease *l)
{
	channel_free(TAKE(l->channel));
	if (l->ready && timer_running(&l->patience))
		timer_start(&l->patience, LEASE_WAIT_MS);
	l->ready = false;
	credentials_clear(l->gateway->credentials);
	leaves_forget_requests(l->gateway->leaves);
}

bool lease_is_ready(const struct lease *l)
{
	return l->ready;
}

enum loan lease_borrow(struct lease *l, const struct binding *b,
		       struct slice *value, struct refusal *why)
{
	const struct gateway *g = l->gateway;
	enum loan loan = LOAN_WAIT;
	bool ask = false;

	if (l->overdue) {
		lease_explain(why);
		return LOAN_REFUSED;
	}
	if (l->ready)
		loan = credentials_get(g->credentials, b, loop_now_ms(g->loop),
				       value, &ask, why);
	if (ask)
		channel_send(l->channel, LEASE_WANT, slice_str(b->reference));
	if (loan == LOAN_WAIT && !timer_running(&l->patience))
		timer_start(&l->patience,
			    l->ready ? LEASE_FETCH_MS : LEASE_WAIT_MS);
	return loan;
}

enum loan lease_borrow_headers(struct lease *l, const struct decision *d,
			       struct refusal *why)
{
	enum loan all = LOAN_READY;

	for (size_t i = 0; i < d->nbindings && all != LOAN_REFUSED; i++) {
		struct slice value;
		enum loan loan = lease_borrow(l, d->bindings[i], &value, why);

		if (loan != LOAN_READY)
			all = loan;
	}
	return all;
}

int lease_stands(const struct lease *l, const struct binding *b,
		 struct refusal *why)
{
	return l->ready ? credentials_stand(l->gateway->credentials, b, why)
			: 0;
}

void lease_ask_certificate(struct lease *l, uint32_t id,
			   const struct host *host, struct slice point)
{
	uint8_t room[sizeof(id) + 2 * (1 + (size_t)UINT8_MAX)];
	struct buf body = buf_over(room, sizeof(room));

	buf_be32(&body, id);
	buf_str8(&body, slice_str(host->text));
	buf_str8(&body, point);
	channel_send(l->channel, LEASE_SIGN, buf_slice(&body));
}

void lease_explain(struct refusal *why)
{
	refusal_fill(why, 503, "the vault does not answer");
	refusal_advise(why, "run `airlock doctor`");
}
