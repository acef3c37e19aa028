/* Reaching a sandbox's keeper on behalf of a call. */
#pragma once

#include "sandbox/resident.h"
#include "server/call.h"

/* Makes the failure of a call on a keeper the answer. */
void keeper_refuse(struct call *c, const struct err *e);
/* The same for the reason why a sandbox will never run. */
void keeper_refuse_absent(struct call *c, const struct err *e);

/* Whether it failed for another reason than that session or sandbox is gone. */
bool keeper_is_broken(const struct err *e);

/* In work(): as sandboxes_use(), but a look neither uses nor wakes it. */
MUST_CHECK int keeper_require(struct call *c);

/* A question to a keeper, for which a call is held. */
struct question {
	struct call *call;
	struct resident keeper;
	struct resident_call *pending; /* the asker sets it */
	/* Runs as a route's then() does, but must end or hand on the call. */
	void (*then)(struct call *c, const struct err *e);
};

/*
 * Holds the call, whose sandbox runs. The question lasts as long as the call,
 * and is the owner to give with question_done().
 */
struct question *question_begin(struct call *c,
				void (*then)(struct call *c,
					     const struct err *e));
resident_done question_done;

/* A `then` that sends the answer which has been set, or else the failure. */
void question_finish(struct call *c, const struct err *e);
