#include "server/data/live.h"

#include <stdio.h>

#define WITHDRAWN_MAX 256

/* A session, or else a port of a sandbox. */
struct right {
	char id[ID_SIZE];
	int64_t port;
};

static LIST_HEAD(, live) streams;

/*
 * A call may pass its check on one worker just before another takes the right
 * away, and reach the loop just after. So the latest are remembered here.
 */
static struct right withdrawn[WITHDRAWN_MAX];
static size_t withdrawals;

static bool uses(const struct session_row *row, const struct right *r)
{
	if (r->port == 0)
		return strcmp(row->id, r->id) == 0;
	return row->port == r->port && strcmp(row->sandbox_id, r->id) == 0;
}

static bool is_withdrawn(const struct session_row *row)
{
	for (size_t i = 0; i < MIN(withdrawals, WITHDRAWN_MAX); i++)
		if (uses(row, &withdrawn[i]))
			return true;
	return false;
}

static struct live *find(const char *session_id, bool exclusive_only)
{
	struct live *l;

	LIST_FOREACH(l, &streams, link)
		if ((l->exclusive || !exclusive_only) &&
		    strcmp(l->row->id, session_id) == 0)
			return l;
	return NULL;
}

/* Whether a's token has made b's void. */
static bool is_newer(const struct session_row *a, const struct session_row *b)
{
	return a->token_expires_at >= b->token_expires_at &&
	       strcmp(a->token_hash, b->token_hash) != 0;
}

static void on_too_old(struct timer *t)
{
	struct live *l = CONTAINER_OF(t, struct live, life);

	l->on_end(l, "token_expired");
}

int live_join(struct call *c, struct live *l)
{
	struct live *other = l->exclusive ? find(l->row->id, true) : NULL;

	if (is_withdrawn(l->row))
		return call_fail(
			c, API_UNAUTHORIZED,
			"the session has been revoked, or its port closed");
	if (other != NULL && !is_newer(l->row, other->row))
		return call_fail(c, API_BUSY,
				 "the session is attached already");
	if (other != NULL)
		other->on_end(other, "token_expired");
	LIST_INSERT_HEAD(&streams, l, link);
	l->joined = true;
	timer_init(&l->life, c->server->loop, on_too_old);
	timer_start(&l->life, SESSION_KEPT_MS);
	return 0;
}

void live_leave(struct live *l)
{
	if (!TAKE_LEAVING(l->joined, false))
		return;
	LIST_REMOVE(l, link);
	timer_stop(&l->life);
}

bool live_has(const char *session_id)
{
	return find(session_id, false) != NULL;
}

static void withdraw(const char *id, int64_t port)
{
	struct right *r = &withdrawn[withdrawals++ % WITHDRAWN_MAX];

	snprintf(r->id, sizeof(r->id), "%s", id);
	r->port = port;
	for (struct live *l = LIST_FIRST(&streams), *next; l != NULL;
	     l = next) {
		next = LIST_NEXT(l, link);
		if (uses(l->row, r))
			l->on_end(l, "revoked");
	}
}

void live_revoke(const char *session_id)
{
	withdraw(session_id, 0);
}

void live_close_port(const char *sandbox_id, int64_t port)
{
	withdraw(sandbox_id, port);
}

void live_open_port(const char *sandbox_id, int64_t port)
{
	for (size_t i = 0; i < WITHDRAWN_MAX; i++)
		if (withdrawn[i].port == port &&
		    strcmp(withdrawn[i].id, sandbox_id) == 0)
			withdrawn[i] = (struct right){0};
}

static int tidy(struct db *db, int64_t now, struct err *e)
{
	return session_row_expire(db, now - SESSION_KEPT_MS, e);
}

const struct part data_part = {.tidy = tidy};
