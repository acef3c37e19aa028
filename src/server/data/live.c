#include "server/data/live.h"

#include <stdio.h>

#define WITHDRAWN_MAX 256
/*
 * A stream to a port or a watch is a process in the guest. These leave room for
 * commands and file calls, and for other sessions.
 */
#define SERVICES_OF_SANDBOX_MAX 128
#define SERVICES_OF_SESSION_MAX 100

/* A session, or else a port of a sandbox. */
struct right {
	char id[ID_SIZE];
	int64_t port;
	bool restored;
	int64_t changed_at;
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
		if (!withdrawn[i].restored && uses(row, &withdrawn[i]))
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

static int check_room(struct call *c, const struct session_row *row)
{
	size_t of_sandbox = 0, of_session = 0;
	const struct live *l;

	if (session_is_command(row))
		return 0;
	LIST_FOREACH(l, &streams, link) {
		if (session_is_command(l->row) ||
		    strcmp(l->row->sandbox_id, row->sandbox_id) != 0)
			continue;
		of_sandbox++;
		of_session += strcmp(l->row->id, row->id) == 0;
	}
	if (of_sandbox >= SERVICES_OF_SANDBOX_MAX ||
	    of_session >= SERVICES_OF_SESSION_MAX)
		return call_fail(
			c, API_RATE_LIMITED,
			"a sandbox may have %d port connections and watches open at once, and a session %d",
			SERVICES_OF_SANDBOX_MAX, SERVICES_OF_SESSION_MAX);
	return 0;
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
	if (check_room(c, l->row) < 0)
		return -1;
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

void live_list(const char *sandbox_id, struct arena *a, struct strings *ids)
{
	const struct live *l;

	LIST_FOREACH(l, &streams, link)
		if (strcmp(l->row->sandbox_id, sandbox_id) == 0)
			strings_add(ids, a, slice_str(l->row->id));
}

static struct right *record_of(const char *id, int64_t port)
{
	for (size_t i = 0; i < MIN(withdrawals, WITHDRAWN_MAX); i++)
		if (withdrawn[i].port == port &&
		    strcmp(withdrawn[i].id, id) == 0)
			return &withdrawn[i];

	struct right *r = &withdrawn[withdrawals++ % WITHDRAWN_MAX];
	*r = (struct right){.port = port};
	snprintf(r->id, sizeof(r->id), "%s", id);
	return r;
}

static void end_uses(const struct right *r)
{
	for (struct live *l = LIST_FIRST(&streams), *next; l != NULL;
	     l = next) {
		next = LIST_NEXT(l, link);
		if (uses(l->row, r))
			l->on_end(l, "revoked");
	}
}

void live_revoke(const char *session_id)
{
	end_uses(record_of(session_id, 0));
}

void live_set_port(const char *sandbox_id, const struct exposure_row *row)
{
	struct right *r = record_of(sandbox_id, row->port);

	if (row->updated_at > r->changed_at) {
		r->changed_at = row->updated_at;
		r->restored = row->open;
	}
	if (!row->open)
		end_uses(r);
}

static int tidy(struct db *db, int64_t now, struct err *e)
{
	return session_row_expire(db, now - SESSION_KEPT_MS, e);
}

const struct part data_part = {.tidy = tidy};
