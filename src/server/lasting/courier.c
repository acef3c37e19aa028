#include "server/lasting/courier.h"

#include <stdio.h>

#include "base/mem.h"

#define REST_MS 200
#define POLICY_ATTEMPTS_MAX 3

static void on_rested(struct timer *t)
{
	struct courier *r = CONTAINER_OF(t, struct courier, rest);

	*r->reply = (struct reply){0};
	r->on_news(r->owner);
}

/* If the keeper has gone, or is going, its watch will say how. */
static bool is_in_doubt(struct courier *r, const struct err *e)
{
	if (!r->is_policy)
		return e->code == ERR_UNAVAILABLE;
	/* One that has not answered may have applied it. */
	return e->code == ERR_TIMEOUT || (e->code == ERR_UNAVAILABLE &&
					  ++r->attempts < POLICY_ATTEMPTS_MAX);
}

static void on_done(void *owner, const struct err *e)
{
	struct courier *r = owner;

	if (e != NULL && is_in_doubt(r, e)) {
		resident_call_free(TAKE(r->call));
		timer_start(&r->rest, REST_MS);
		return;
	}
	r->attempts = 0;
	r->reply->has_come = true;
	r->reply->failed = e != NULL;
	if (e != NULL)
		r->reply->cause = *e;
	resident_call_free(TAKE(r->call));
	r->on_news(r->owner);
}

void courier_init(struct courier *r, struct loop *loop, struct reply *reply,
		  void (*on_news)(void *owner), void *owner)
{
	*r = (struct courier){reply, on_news, owner};
	timer_init(&r->rest, loop, on_rested);
}

void courier_give(struct courier *r, const struct resident *keeper,
		  const struct order *order)
{
	if (order->operation == NULL ||
	    strcmp(order->operation, r->reply->operation) == 0)
		return;
	courier_cancel(r);
	*r->reply = (struct reply){0};
	snprintf(r->reply->operation, ID_SIZE, "%s", order->operation);
	r->is_policy = order->policy != NULL;
	if (r->is_policy)
		r->call = resident_set_policy(keeper, slice_str(order->policy),
					      on_done, r);
	else if (order->save.snapshot != NULL)
		r->call = resident_save(keeper, &order->save, &r->reply->saved,
					on_done, r);
	else
		r->call = resident_freeze(keeper, order->frozen, on_done, r);
}

void courier_cancel(struct courier *r)
{
	resident_call_free(TAKE(r->call));
	timer_stop(&r->rest);
}
