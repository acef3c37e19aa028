/*
 * The streams that sessions have open now, so that taking a right away also
 * ends its use. For the loop.
 */
#pragma once

#include "server/data/session.h"

/* Embedded in its owner. Leaving is harmless when it is zeroed. */
struct live {
	const struct session_row *row;
	bool exclusive; /* a session has at most one such */
	/* Must leave. The reason is one that a `closed` event can have. */
	void (*on_end)(struct live *l, const char *reason);

	struct timer life;
	LIST_ENTRY(live) link;
	bool joined;
};

/*
 * Set the first three members beforehand. A failure is the call's answer. One
 * that was let in by a token which is now void makes way.
 */
MUST_CHECK int live_join(struct call *c, struct live *l);
void live_leave(struct live *l);

bool live_has(const char *session_id);

/* For after the change has been committed. */
void live_revoke(const char *session_id);
void live_close_port(const char *sandbox_id, int64_t port);
void live_open_port(const char *sandbox_id, int64_t port);
