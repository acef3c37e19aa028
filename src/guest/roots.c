#include "guest/roots.h"

#include <errno.h>

#define RETRY_MS 1000

void roots_ask(struct roots *r)
{
	if (TAKE_LEAVING(r->may_ask, false))
		outbox_send(r->outbox, GUEST_WANT_TRUST, S(""));
}

/* Whether the sandbox may have brought this on itself, and can put it right. */
static bool may_pass(const struct roots *r, const struct err *e)
{
	return e->sys == ENOSPC || e->sys == EDQUOT ||
	       (e->sys != 0 && r->in_use);
}

static int hold(struct roots *r, struct err *e)
{
	bool leased = false;
	int result = trust_hold(&r->trust, &leased, e);

	if (result < 0 || !leased)
		roots_ask(r);
	return result;
}

static int install(struct roots *r, struct err *e)
{
	if (trust_install(&r->trust, buf_slice(&r->bundle_due), e) < 0)
		return -1;
	buf_fini(&r->bundle_due);
	return 0;
}

static int write_due(struct roots *r, struct err *e)
{
	timer_stop(&r->retry);
	if (!r->hold_due && buf_len(&r->bundle_due) == 0)
		return 0;
	/* While the guest is quiet, its disk is frozen. */
	if (!r->restoring && !r->outbox->quiet) {
		if ((TAKE_LEAVING(r->hold_due, false) ? hold : install)(r, e) ==
		    0)
			return 0;
		trust_release(&r->trust);
		if (!may_pass(r, e))
			return -1;
	}
	timer_start(&r->retry, RETRY_MS);
	return 0;
}

void roots_catch_up(struct roots *r)
{
	struct err hopeless;

	if (write_due(r, &hopeless) < 0)
		buf_fini(&r->bundle_due);
}

static void on_retry(struct timer *t)
{
	roots_catch_up(CONTAINER_OF(t, struct roots, retry));
}

int roots_give(struct roots *r, struct slice bundle, struct err *e)
{
	if (bundle.len == 0)
		return err_set(e, ERR_INVALID, "the bundle has no certificate");
	r->hold_due = r->may_ask = false;
	buf_fini(&r->bundle_due);
	r->bundle_due = buf_new(bundle.len);
	buf_put(&r->bundle_due, bundle);
	return write_due(r, e);
}

int roots_promise(struct roots *r, struct err *e)
{
	r->hold_due = r->may_ask = true;
	return write_due(r, e);
}

void roots_withhold(struct roots *r)
{
	r->hold_due = false;
	trust_release(&r->trust);
}

void roots_init(struct roots *r, struct loop *loop, struct outbox *outbox,
		int root)
{
	*r = (struct roots){.outbox = outbox};
	trust_init(&r->trust, root);
	timer_init(&r->retry, loop, on_retry);
}

void roots_fini(struct roots *r)
{
	timer_stop(&r->retry);
	trust_release(&r->trust);
	buf_fini(&r->bundle_due);
}
