#include "vault/lease.h"

#include "base/mem.h"
#include "wire/channel.h"

#define REQUEST_MAX 512
#define SECRET_FRAME_MAX (SECRET_LEN_MAX + KIB)
/* Room for all of a policy's secrets, retired values, and a change to each. */
#define QUEUE_MAX (4 * SECRET_FRAME_MAX * POLICY_SECRETS_MAX)
/*
 * Counted in ticks, so that a gateway is not blamed when we wait on the disk.
 */
#define SYNC_TICKS 8
#define OUTAGE_RETRY_MS 1000
#define CREDIT_MAX_MS ((uint64_t)LEASE_SIGN_BURST * LEASE_SIGN_GAP_MS)

struct lease {
	struct loop *loop;
	struct channel *channel; /* NULL once closed */
	struct grant *grant;
	struct cache *cache;
	struct lease_handler handler;

	uint64_t syncs_owed;
	unsigned ticks_left;
	struct timer sync_tick; /* runs while a change is unconfirmed */

	/* A token bucket that fills with time. A request costs one gap. */
	uint64_t credit_ms, credited_at_ms;
	struct timer turn;
};

static void settle(struct lease *l)
{
	timer_stop(&l->sync_tick);
	l->handler.on_settled(l->handler.owner);
}

static void hang_up(struct lease *l)
{
	channel_free(TAKE(l->channel));
	timer_stop(&l->turn);
	settle(l);
}

static void on_close(void *owner, UNUSED const struct err *e)
{
	hang_up(owner);
}

static void on_sync_tick(struct timer *t)
{
	struct lease *l = CONTAINER_OF(t, struct lease, sync_tick);

	if (--l->ticks_left > 0)
		timer_start(t, LEASE_SYNC_MS / SYNC_TICKS);
	else
		hang_up(l);
}

static int on_synced(void *owner, struct frame *f, struct err *e)
{
	struct lease *l = owner;

	if (frame_done(f, e) < 0)
		return -1;
	if (l->syncs_owed == 0)
		return err_set(e, ERR_INVALID, "nothing to confirm");
	if (--l->syncs_owed == 0)
		settle(l);
	return 0;
}

static void on_turn(struct timer *t)
{
	channel_pause(CONTAINER_OF(t, struct lease, turn)->channel, false);
}

/*
 * Lets every other channel go first, and waits longer if the credit is spent.
 */
static void end_turn(struct lease *l)
{
	uint64_t now = loop_now_ms(l->loop);
	uint64_t earned = now - MIN(now, l->credited_at_ms);

	l->credited_at_ms = now;
	l->credit_ms = MIN(l->credit_ms + earned, CREDIT_MAX_MS);
	l->credit_ms -= MIN(l->credit_ms, LEASE_SIGN_GAP_MS);
	channel_pause(l->channel, true);
	timer_start(&l->turn,
		    LEASE_SIGN_GAP_MS - MIN(l->credit_ms, LEASE_SIGN_GAP_MS));
}

static int on_sign(void *owner, struct frame *f, struct err *e)
{
	struct lease *l = owner;
	AUTO(buf_fini)
	struct buf out = buf_new(sizeof(uint32_t) + CA_OUTPUT_MAX);
	uint32_t id = rd_be32(&f->body);
	struct slice host = rd_str8(&f->body);
	struct slice point = rd_str8(&f->body);
	struct err refusal;

	if (frame_done(f, e) < 0)
		return -1;
	buf_be32(&out, id);
	if (grant_sign(l->grant, host, point, &out, &refusal) < 0) {
		buf_clear(&out);
		buf_be32(&out, id);
	}
	channel_send(l->channel, LEASE_CERTIFICATE, buf_slice(&out));
	end_turn(l);
	return 0;
}

/* Why a source has no value, as the guest may hear it. */
static const char *reason_of(const struct yield *y)
{
	if (y->error == NULL)
		return "";
	return y->is_local ? "its file or command gave no value"
			   : y->error->text;
}

static void send_fetched(struct lease *l, const char *reference,
			 const struct entry *entry)
{
	AUTO(buf_fini) struct buf out = buf_new_wiped(SECRET_FRAME_MAX);
	struct yield y = cache_peek(l->cache, l->grant->tenant, entry);
	enum lease_state state = LEASE_UNAVAILABLE;
	struct slice text = slice_str(reason_of(&y));
	struct err why;

	if (y.value.len > 0 &&
	    grant_fits(l->grant, entry->row, y.value, &why) < 0) {
		text = slice_str(why.text);
	} else if (y.value.len > 0) {
		state = LEASE_PRESENT;
		text = y.value;
	}
	if (y.retired.len > 0)
		channel_send(l->channel, LEASE_RETIRED, y.retired);
	buf_str8(&out, slice_str(reference));
	buf_u8(&out, (uint8_t)state);
	buf_be64(&out, y.until_ms);
	buf_str32(&out, text);
	REQUIRE(!out.bad);
	channel_send(l->channel, LEASE_FETCHED, buf_slice(&out));
}

/* In the manner of a source that has failed, so that the gateway asks again. */
static void send_outage(struct lease *l, const char *reference)
{
	AUTO(buf_fini) struct buf out = buf_new(KIB);

	buf_str8(&out, slice_str(reference));
	buf_u8(&out, LEASE_UNAVAILABLE);
	buf_be64(&out, loop_now_ms(l->loop) + OUTAGE_RETRY_MS);
	buf_str32(&out, S("the store of secrets is out of reach"));
	channel_send(l->channel, LEASE_FETCHED, buf_slice(&out));
}

/* Every value passes here, and so is judged by the record as it is now. */
static void send_secret(struct lease *l, const char *reference)
{
	AUTO(entry_fini) struct entry entry = {0};
	AUTO(buf_fini) struct buf out = buf_new_wiped(SECRET_FRAME_MAX);
	struct err why;
	enum lease_state state =
		grant_resolve(l->grant, reference, &entry, &why);

	if (state == LEASE_PRESENT && entry_has_source(&entry)) {
		send_fetched(l, reference, &entry);
		return;
	}
	if (state == LEASE_DAMAGED && why.code == ERR_UNAVAILABLE) {
		send_outage(l, reference);
		return;
	}
	buf_str8(&out, slice_str(reference));
	buf_u8(&out, (uint8_t)state);
	buf_str32(&out,
		  state == LEASE_PRESENT ? secret_expose(entry.value) : S(""));
	REQUIRE(!out.bad);
	channel_send(l->channel, LEASE_SECRET, buf_slice(&out));
}

static void send_sync(struct lease *l)
{
	l->syncs_owed++;
	channel_send(l->channel, LEASE_SYNC, S(""));
}

/* Whether lease_deliver() will follow. */
static bool fetch(struct lease *l, const char *reference)
{
	AUTO(entry_fini) struct entry entry = {0};
	const struct grant *g = l->grant;
	struct err why;

	return grant_resolve(g, reference, &entry, &why) == LEASE_PRESENT &&
	       entry_has_source(&entry) &&
	       cache_want(l->cache, g->tenant, &entry, g->settings, false);
}

static int on_want(void *owner, struct frame *f, struct err *e)
{
	struct lease *l = owner;
	struct slice wanted = rd_rest(&f->body);

	for (size_t i = 0; i < l->grant->nreferences; i++) {
		const char *reference = l->grant->references[i];

		if (!slice_eq(slice_str(reference), wanted))
			continue;
		if (!fetch(l, reference)) {
			send_secret(l, reference);
			send_sync(l);
		}
		end_turn(l);
		return 0;
	}
	return err_set(e, ERR_DENIED, "the policy has no such secret");
}

static const struct frame_rule rules[] = {
	{LEASE_WANT, false, on_want},
	{LEASE_SYNCED, false, on_synced},
	{LEASE_SIGN, false, on_sign},
};

static const struct channel_ops ops = {
	.rules = rules,
	.nrules = ARRAY_LEN(rules),
	.max_body = REQUEST_MAX,
	.max_queue = QUEUE_MAX,
	.wipe = true,
	.on_close = on_close,
};

struct lease *lease_new(struct loop *loop, int fd, struct grant *grant,
			struct cache *cache, struct lease_handler handler)
{
	struct lease *l = NEW(struct lease);

	l->loop = loop;
	l->grant = grant;
	l->cache = cache;
	l->handler = handler;
	l->channel = channel_new(loop, fd, &ops, l);
	timer_init(&l->sync_tick, loop, on_sync_tick);
	timer_init(&l->turn, loop, on_turn);
	for (size_t i = 0; i < grant->nreferences; i++) {
		/* Even if no request needs it, the scrubber should know it. */
		fetch(l, grant->references[i]);
		send_secret(l, grant->references[i]);
	}
	/* With no deadline: nobody waits, and the gateway may start late. */
	send_sync(l);
	return l;
}

void lease_free(struct lease *l)
{
	if (l == NULL)
		return;
	channel_free(l->channel);
	timer_stop(&l->sync_tick);
	timer_stop(&l->turn);
	grant_free(l->grant);
	free(l);
}

static bool any_matches(const struct secret_row *row, const char *reference)
{
	while (row != NULL && !row_matches(row, reference))
		row = row->next;
	return row != NULL;
}

static bool serves(const struct lease *l, const char *tenant)
{
	return l->channel != NULL &&
	       (tenant == NULL || strcmp(l->grant->tenant, tenant) == 0);
}

/* Sends those among the rows, or all for NULL. False if there were none. */
static bool resend(struct lease *l, const char *tenant,
		   const struct secret_row *rows)
{
	bool sent = false;

	for (size_t i = 0; serves(l, tenant) && i < l->grant->nreferences;
	     i++) {
		if (rows == NULL ||
		    any_matches(rows, l->grant->references[i])) {
			send_secret(l, l->grant->references[i]);
			sent = true;
		}
	}
	if (sent)
		send_sync(l);
	return sent;
}

void lease_refresh(struct lease *l, const char *tenant,
		   const struct secret_row *changed)
{
	if (resend(l, tenant, changed) && lease_settled(l)) {
		l->ticks_left = SYNC_TICKS;
		timer_start(&l->sync_tick, LEASE_SYNC_MS / SYNC_TICKS);
	}
}

void lease_deliver(struct lease *l, const char *tenant,
		   const struct secret_row *fetched)
{
	resend(l, tenant, fetched);
}

bool lease_uses(const struct lease *l, const char *tenant,
		const struct secret_row *row)
{
	for (size_t i = 0; serves(l, tenant) && i < l->grant->nreferences; i++)
		if (row_matches(row, l->grant->references[i]))
			return true;
	return false;
}

bool lease_settled(const struct lease *l)
{
	return !timer_running(&l->sync_tick);
}
