#include "keeper/lease.h"

#define RETRY_MS 50U
#define RETRY_DOUBLINGS_MAX 5

static void retry_later(struct lease *l)
{
	lease_revoke(l);
	timer_start(&l->retry,
		    RETRY_MS << MIN(l->failures, RETRY_DOUBLINGS_MAX));
}

static void on_answer(void *owner, struct vault_answer *a)
{
	struct lease *l = owner;

	if (a->error == NULL && a->fd >= 0) {
		l->granted = true;
		l->failures = 0;
		broker_send_vault(l->broker, TAKE_FD(a->fd));
		return;
	}
	/* One failure is only a vault that died as we asked. */
	if (++l->failures == 2)
		journal_fault(l->ctx->journal, "the vault is away: %s",
			      a->error != NULL ? a->error->text : "no lease");
	retry_later(l);
}

static void on_retry(struct timer *t)
{
	struct lease *l = CONTAINER_OF(t, struct lease, retry);

	/* Leases must not pile up before a gateway that does not read. */
	if (broker_is_backed_up(l->broker))
		retry_later(l);
	else
		lease_renew(l);
}

void lease_init(struct lease *l, const struct context *ctx,
		struct broker *broker)
{
	*l = (struct lease){.ctx = ctx, .broker = broker};
	timer_init(&l->retry, ctx->loop, on_retry);
}

void lease_renew(struct lease *l)
{
	const struct context *ctx = l->ctx;

	lease_revoke(l);
	l->call = vault_lease(ctx->loop, &ctx->vault, ctx->ca_id,
			      buf_slice(&ctx->policy_json),
			      (struct vault_handler){on_answer, l});
}

void lease_lost(struct lease *l)
{
	if (l->granted)
		retry_later(l);
}

void lease_revoke(struct lease *l)
{
	vault_call_free(TAKE(l->call));
	timer_stop(&l->retry);
	l->granted = false;
}
