#include "keeper/handback.h"

#include "base/mem.h"

#define CAPTURE_POLL_MS 20

struct handback {
	struct volumes *volumes;
	struct residence *residence;
	const struct parts *parts;
	void (*on_stop)(void *owner, const char *cause);
	void *owner;
	struct timer begin;
	bool giving;
	bool again;  /* a request has come since that began */
	bool frozen; /* as the residence was last told */

	/* What waits for the volumes. */
	bool freezes, saves;
	struct control_save how;
	const char *stop_cause; /* or NULL */
};

static void refuse(struct handback *h, const struct err *e)
{
	journal_fault(h->parts->ctx->journal, "%s", e->text);
	if (TAKE_LEAVING(h->freezes, false))
		control_frozen(h->parts->control, e);
	if (TAKE_LEAVING(h->saves, false))
		control_saved(h->parts->control, &(struct resident_saved){0},
			      e);
}

static void set_frozen(struct handback *h, bool frozen)
{
	h->frozen = frozen;
	residence_freeze(h->residence, frozen);
}

static void on_given(void *owner, const struct err *e)
{
	struct handback *h = owner;

	h->giving = false;
	if (TAKE_LEAVING(h->again, false)) {
		timer_start(&h->begin, 0);
		return;
	}
	if (e != NULL)
		refuse(h, e);
	if (h->stop_cause != NULL) {
		h->on_stop(h->owner, h->stop_cause);
		return;
	}
	if (TAKE_LEAVING(h->freezes, false))
		set_frozen(h, true);
	if (TAKE_LEAVING(h->saves, false)) {
		volumes_note_snapshot(h->volumes, h->how.snapshot);
		residence_save(h->residence, &h->how);
	}
}

/* A turn later, when the residence has begun on all that it was asked. */
static void on_begin(struct timer *t)
{
	struct handback *h = CONTAINER_OF(t, struct handback, begin);

	if (!residence_is_holding(h->residence)) {
		h->giving = true;
		volumes_give(h->volumes, h->parts->link, on_given, h);
	} else if (h->frozen || h->how.then_end) {
		on_given(h, NULL); /* it gave them back before it stood still */
	} else {
		timer_start(t, CAPTURE_POLL_MS); /* it is about to run again */
	}
}

/* A copy that is under way may lack what was written before this request. */
static void ask(struct handback *h)
{
	if (h->giving)
		h->again = true;
	else
		timer_start(&h->begin, 0);
}

void handback_freeze(struct handback *h, bool frozen)
{
	h->freezes = frozen;
	if (frozen)
		ask(h);
	else
		set_frozen(h, false);
}

void handback_save(struct handback *h, const struct control_save *how)
{
	h->saves = true;
	h->how = *how;
	ask(h);
}

void handback_stop(struct handback *h, const char *cause)
{
	if (h->stop_cause != NULL)
		return;
	h->stop_cause = cause;
	ask(h);
}

struct handback *handback_new(struct volumes *volumes,
			      struct residence *residence,
			      void (*on_stop)(void *owner, const char *cause),
			      void *owner)
{
	struct handback *h = NEW(struct handback);

	*h = (struct handback){volumes, residence, residence_parts(residence),
			       on_stop, owner};
	timer_init(&h->begin, h->parts->ctx->loop, on_begin);
	return h;
}

void handback_free(struct handback *h)
{
	if (h == NULL)
		return;
	timer_stop(&h->begin);
	free(h);
}
