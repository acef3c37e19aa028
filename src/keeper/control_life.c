/* Requests about a sandbox as a whole. */
#include <sys/syscall.h>
#include <unistd.h>

#include "keeper/peer.h"

/* Policies */

static void on_next_policy(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, next_policy);
	struct err e;

	if (c->setting_policy != NULL)
		return;
	c->setting_policy = peer_first(c, ROLE_POLICY);
	if (c->setting_policy != NULL &&
	    (c->setting_policy->widens ? c->ops->on_allow
				       : c->ops->on_set_policy)(
		    c->owner, buf_slice(&c->setting_policy->request), &e) < 0)
		control_answer(c, &e);
}

void control_answer(struct control *c, const struct err *e)
{
	if (c->setting_policy != NULL)
		peer_finish(TAKE(c->setting_policy), e);
	loop_defer(c->loop, &c->next_policy, on_next_policy);
}

/* A request that has arrived is seen through, even if its peer goes. */
static void queue_up(struct peer *p, enum role role)
{
	channel_pause(p->channel, true);
	p->role = role;
	TAILQ_REMOVE(&p->control->peers, p, entry);
	TAILQ_INSERT_TAIL(&p->control->peers, p, entry);
}

int peer_set_policy(struct peer *p, struct frame *f, UNUSED struct err *e)
{
	struct control *c = p->control;

	buf_put(&p->request, rd_rest(&f->body));
	p->widens = f->type == CONTROL_ALLOW;
	queue_up(p, ROLE_POLICY);
	loop_defer(c->loop, &c->next_policy, on_next_policy);
	return LATER;
}

/* The sandbox's life */

void control_report(struct control *c, const struct resident_status *status)
{
	struct peer *p;

	buf_clear(&c->status);
	resident_put_status(&c->status, status);
	TAILQ_FOREACH(p, &c->peers, entry)
		if (p->role == ROLE_WATCHER)
			peer_send(p, CONTROL_STATUS, &c->status);
}

int peer_watch(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	int self = (int)syscall(SYS_pidfd_open, getpid(), 0);

	if (p->control->jobs != NULL &&
	    peer_first(p->control, ROLE_WATCHER) == NULL)
		jobs_set_watched(p->control->jobs, true);
	p->role = ROLE_WATCHER;
	if (self >= 0)
		channel_send_fd(p->channel, CONTROL_KEEPER, S(""), self);
	peer_send(p, CONTROL_STATUS, &p->control->status);
	return LATER;
}

static void on_stop(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, stop);

	c->ops->on_stop(c->owner, c->stop_cause);
}

void control_stop_soon(struct control *c, const char *cause)
{
	c->stop_cause = cause;
	if (c->listener >= 0)
		loop_defer(c->loop, &c->stop, on_stop);
}

int peer_stop(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	control_stop_soon(p->control, "stopped on request");
	return LATER;
}

int peer_get_stats(struct peer *p, UNUSED struct frame *f, UNUSED struct err *e)
{
	p->role = ROLE_STATS;
	timer_start(&p->patience, PEER_PATIENCE_MS);
	p->control->ops->on_measure(p->control->owner);
	return LATER;
}

void control_measured(struct control *c, const struct resident_stats *stats)
{
	uint8_t room[PEER_RECORD_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	resident_put_stats(&body, stats);
	for (struct peer *p; (p = peer_first(c, ROLE_STATS)) != NULL;) {
		peer_send(p, CONTROL_STATS, &body);
		peer_finish(p, NULL);
	}
}

/* Freezing and saving */

int peer_freeze(struct peer *p, struct frame *f, struct err *e)
{
	bool frozen = rd_u8(&f->body);

	if (frame_done(f, e) < 0)
		return -1;
	p->role = ROLE_FREEZE;
	p->control->ops->on_freeze(p->control->owner, frozen);
	return LATER;
}

void control_frozen(struct control *c, const struct err *e)
{
	for (struct peer *p; (p = peer_first(c, ROLE_FREEZE)) != NULL;)
		peer_finish(p, e);
}

static void on_next_save(struct deferred *d)
{
	struct control *c = CONTAINER_OF(d, struct control, next_save);

	if (c->saving != NULL)
		return;
	c->saving = peer_first(c, ROLE_SAVE);
	if (c->saving != NULL)
		c->ops->on_save(c->owner, &c->saving->save);
}

int peer_save(struct peer *p, struct frame *f, struct err *e)
{
	struct control_save *s = &p->save;
	bool fits =
		slice_to_str(rd_str8(&f->body), s->snapshot,
			     sizeof(s->snapshot)) &&
		slice_to_str(rd_str8(&f->body), s->parent, sizeof(s->parent));

	if (!fits || s->snapshot[0] == '\0')
		return err_set(e, ERR_INVALID,
			       "the snapshot's id is malformed");
	s->with_memory = rd_u8(&f->body);
	s->then_end = rd_u8(&f->body);
	if (frame_done(f, e) < 0)
		return -1;
	queue_up(p, ROLE_SAVE);
	loop_defer(p->control->loop, &p->control->next_save, on_next_save);
	return LATER;
}

void control_saved(struct control *c, const struct resident_saved *saved,
		   const struct err *e)
{
	const struct control_save done = TAKE(c->saving)->save;
	uint8_t room[PEER_RECORD_SIZE];
	struct buf body = buf_over(room, sizeof(room));

	resident_put_saved(&body, saved);
	for (struct peer *p = TAILQ_FIRST(&c->peers), *next; p != NULL;
	     p = next) {
		next = TAILQ_NEXT(p, entry);
		if (p->role != ROLE_SAVE || p->save.then_end != done.then_end ||
		    strcmp(p->save.snapshot, done.snapshot) != 0)
			continue;
		if (e == NULL)
			peer_send(p, CONTROL_SAVED, &body);
		peer_finish(p, e);
	}
	loop_defer(c->loop, &c->next_save, on_next_save);
}
