/* Idempotency keys: a request that is repeated gets the first one's answer. */
#pragma once

#include "server/call.h"
#include "store/replays.h"

/* Starts zeroed. */
struct replay {
	struct replay_row row;
	bool found;	/* the first one's answer is now the call's */
	bool unsettled; /* claimed, until replay_settle() */
};

/* Outside the transaction, since it hashes the body. */
void replay_prepare(struct call *c, struct replay *r);

/*
 * Before and after the route's work(). If that leaves no answer, the key is
 * only claimed, and a repeat is told to wait.
 */
MUST_CHECK int replay_find(struct call *c, struct replay *r);
MUST_CHECK int replay_record(struct call *c, struct replay *r);
/* Once there is an answer: records a success, or frees the key. */
MUST_CHECK int replay_settle(struct call *c, struct replay *r);
