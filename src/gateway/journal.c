#include "gateway/journal.h"

#include "base/mem.h"
#include "wire/gateway.h"

#define BATCH_LEN (64 * KIB)
#define BATCH_MS 100
#define BEHIND_AT (4 * BATCH_LEN)
/* Only requests that the guest opens and abandons in a flood get this far. */
#define DROP_AT (4 * MIB)

struct journal {
	struct loop *loop;
	struct channel *keeper;
	struct buf batch;
	struct timer due;
	bool behind;
	uint64_t dropped;
};

void journal_flush(struct journal *j)
{
	timer_stop(&j->due);
	if (buf_len(&j->batch) > 0)
		channel_send(j->keeper, GATEWAY_AUDIT, buf_slice(&j->batch));
	buf_clear(&j->batch);
}

bool journal_is_behind(struct journal *j)
{
	j->behind |= channel_backlog(j->keeper) >= BEHIND_AT;
	return j->behind;
}

bool journal_catch_up(struct journal *j)
{
	char text[64];
	struct buf reason = buf_over(text, sizeof(text));

	if (j->dropped > 0) {
		buf_decimal(&reason, TAKE_LEAVING(j->dropped, 0));
		buf_str(&reason, " records were dropped in a flood");
		journal_add(j, &(struct audit_record){
				       .kind = AUDIT_TCP,
				       .verdict = AUDIT_ERROR,
				       .reason = buf_slice(&reason),
			       });
	}
	return TAKE_LEAVING(j->behind, false);
}

static void on_due(struct timer *t)
{
	journal_flush(CONTAINER_OF(t, struct journal, due));
}

void journal_add(struct journal *j, const struct audit_record *r)
{
	struct audit_record timed = *r;
	uint64_t now_ms = loop_now_ms(j->loop);

	if (channel_backlog(j->keeper) >= DROP_AT && r->secret.len == 0 &&
	    r->verdict != AUDIT_ALLOW) {
		j->behind = true;
		j->dropped++;
		return;
	}
	if (timed.time_ms == 0 || timed.time_ms > now_ms)
		timed.time_ms = now_ms;
	timed.duration_ms = (uint32_t)MIN(now_ms - timed.time_ms, UINT32_MAX);
	audit_encode(&j->batch, &timed);
	REQUIRE(!j->batch.bad);
	if (buf_len(&j->batch) >= BATCH_LEN)
		journal_flush(j);
	else if (!timer_running(&j->due))
		timer_start(&j->due, BATCH_MS);
}

struct journal *journal_new(struct loop *loop, struct channel *keeper)
{
	struct journal *j = NEW(struct journal);

	_Static_assert(BATCH_LEN + AUDIT_ENCODED_MAX <= GATEWAY_FRAME_MAX,
		       "a batch fits in a frame");
	j->loop = loop;
	j->keeper = keeper;
	j->batch = buf_new(BATCH_LEN + AUDIT_ENCODED_MAX);
	timer_init(&j->due, loop, on_due);
	return j;
}

void journal_free(struct journal *j)
{
	timer_stop(&j->due);
	buf_fini(&j->batch);
	free(j);
}
