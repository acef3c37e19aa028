#include "keeper/handback.h"

#include "base/mem.h"

struct handback {
	struct volumes *volumes;
	struct residence *residence;
	const struct parts *parts;
	void (*on_stop)(void *owner, const char *cause);
	void *owner;
	struct timer begin;
	bool busy;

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

static void on_given(void *owner, const struct err *e)
{
	struct handback *h = owner;

	h->busy = false;
	if (e != NULL)
		refuse(h, e);
	if (h->stop_cause != NULL) {
		h->on_stop(h->owner, h->stop_cause);
		return;
	}
	if (TAKE_LEAVING(h->freezes, false))
		residence_freeze(h->residence, true);
	if (TAKE_LEAVING(h->saves, false)) {
		volumes_note_snapshot(h->volumes, h->how.snapshot);
		residence_save(h->residence, &h->how);
	}
}

/* A turn later, when the residence has begun on all that it was asked. */
static void on_begin(struct timer *t)
{
	struct handback *h = CONTAINER_OF(t, struct handback, begin);

	/* One that stands still gave them back before it did. */
	if (residence_is_holding(h->residence))
		on_given(h, NULL);
	else
		volumes_give(h->volumes, h->parts->link, on_given, h);
}

static void ask(struct handback *h)
{
	if (!TAKE_LEAVING(h->busy, true))
		timer_start(&h->begin, 0);
}

void handback_freeze(struct handback *h, bool frozen)
{
	h->freezes = frozen;
	if (frozen)
		ask(h);
	else
		residence_freeze(h->residence, false);
}

void handback_save(struct handback *h, const struct control_save *how)
{
	h->saves = true;
	h->how = *how;
	ask(h);
}

void handback_stop(struct handback *h, const char *cause)
{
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
