#include "keeper/freezer.h"

static bool is_machine(const struct freezer *f)
{
	return f->parts->runtime->ops->saves_memory;
}

static void set_held(struct freezer *f, bool held)
{
	if (TAKE_LEAVING(f->held, held) == held)
		return;
	jobs_hold(f->parts->jobs, held);
	link_hold(f->parts->link, held);
}

static int set_frozen(struct freezer *f, bool frozen, struct err *e)
{
	if (f->frozen == frozen)
		return 0;
	int result = runtime_freeze(f->parts->runtime, frozen, e);

	loop_refresh(f->parts->ctx->loop);
	/* One that failed to freeze may have got part of the way. */
	f->frozen = result == 0 ? frozen : e->code != ERR_NOT_FOUND;
	return result;
}

void freezer_hold(struct freezer *f)
{
	set_held(f, true);
}

int freezer_freeze(struct freezer *f, struct err *e)
{
	freezer_hold(f);
	return set_frozen(f, true, e);
}

int freezer_interrupt(const struct freezer *f, bool still, struct err *e)
{
	if (f->frozen || runtime_freeze(f->parts->runtime, still, e) == 0)
		return 0;
	if (e->code != ERR_NOT_FOUND || is_machine(f))
		return -1;
	if (!f->stopped)
		link_pause(f->parts->link, still);
	return 0;
}

/* So that it is the first thing that the guest reads. */
static void send_time(const struct freezer *f)
{
	if (f->frozen && !f->quiesced && is_machine(f))
		link_set_clock(f->parts->link);
}

int freezer_stop(struct freezer *f, link_stopped *on_stopped, void *arg,
		 struct err *e)
{
	/* A save that was to end the sandbox has failed, and left it so. */
	if (f->quiesced && freezer_resume(f, e) < 0)
		return -1;
	freezer_hold(f);
	send_time(f);
	if (is_machine(f) && f->stopped)
		link_thaw(f->parts->link);
	if (is_machine(f))
		link_quiesce(f->parts->link, on_stopped, arg);
	else
		link_pause_and_tell(f->parts->link, on_stopped, arg);
	f->stopped = true;
	f->quiesced = is_machine(f);
	return set_frozen(f, false, e);
}

static int reconnect(const struct parts *parts, struct err *e)
{
	int result = runtime_reconnect(parts->runtime, e);

	loop_refresh(parts->ctx->loop);
	if (result == 0)
		link_reconnect(parts->link, TAKE_FD(parts->runtime->stream));
	return result;
}

int freezer_resume(struct freezer *f, struct err *e)
{
	send_time(f);
	if (set_frozen(f, false, e) < 0 ||
	    (f->parts->runtime->stream_broken && reconnect(f->parts, e) < 0))
		return -1;
	if (TAKE_LEAVING(f->quiesced, false))
		link_resume(f->parts->link);
	return 0;
}

int freezer_run(struct freezer *f, struct err *e)
{
	if (freezer_resume(f, e) < 0)
		return -1;
	if (f->stopped && is_machine(f))
		link_thaw(f->parts->link);
	else if (f->stopped)
		link_pause(f->parts->link, false);
	f->stopped = false;
	set_held(f, false);
	return 0;
}
