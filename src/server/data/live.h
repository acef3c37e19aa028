/*
 * The streams that sessions have open now, so that taking a right away also
 * ends its use. For the loop.
 */
#pragma once

#include "server/data/session.h"
#include "server/field.h"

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
/* Adds the ids of the sandbox's sessions that have a stream. */
void live_list(const char *sandbox_id, struct arena *a, struct strings *ids);

void live_revoke(const char *session_id);
/* After the commit. Changes may come in any order: the latest is what holds. */
void live_set_port(const char *sandbox_id, const struct exposure_row *row);
