/* What keeper.c, which ends a sandbox, shares with start.c, which begins it. */
#pragma once

#include "keeper/console.h"
#include "keeper/egress.h"
#include "keeper/fence.h"
#include "keeper/handback.h"
#include "keeper/keeping.h"
#include "keeper/origin.h"
#include "keeper/publish.h"
#include "keeper/rehearsal.h"
#include "keeper/residence.h"
#include "keeper/workspace.h"

struct keeper {
	struct context ctx;
	struct spec *spec; /* as in ctx, but a binding may add to it */
	const struct settings *settings;
	struct folder folder;
	struct template *template;   /* NULL for the host's */
	struct origin *origin;	     /* until it runs, if it has one */
	struct volumes *volumes;     /* or NULL */
	struct workspace *workspace; /* or NULL */
	struct handback *handback;   /* once it runs, if those are copied */
	struct rehearsal *rehearsal; /* before it joins a pool */
	struct keeping *keeping;     /* if it has a name */
	struct publisher *publisher; /* or NULL */
	struct runtime *runtime;
	struct link *link;
	struct egress *egress;
	struct fence *fence; /* once it is bound, in a fleet */
	struct control *control;
	struct console *console;     /* once it runs, it has either this */
	struct residence *residence; /* or this */
	unsigned awaited;	     /* things, before it may run */
	struct deferred binding;
	struct timer time_limit;
	uint64_t time_limit_ms;
	bool timed_out, stopping, ended;
	int status;
	uint64_t denials; /* in all, once it has ended */
	struct resident_status report;
	struct buf last_words; /* each a str16, said once all else is done */
};

/* Every way out leads here. The loop stops once the gateway has gone. */
void keeper_end(struct keeper *k, int status, const char *cause);
/* Ends it well, once it has given its volumes back. cause is a constant. */
void keeper_stop(void *owner, const char *cause);
/* The same at once. */
void keeper_stop_now(void *owner, const char *cause);
/* keeper_end() as a callback, whose owner is the keeper. */
void keeper_fail(void *owner, const struct err *e);

MUST_CHECK int keeper_start_time_limit(struct keeper *k, struct err *e);

/* The rest are start.c's. A resident's template is opened by keeper_start(). */
MUST_CHECK int keeper_open_template(struct keeper *k, struct err *e);
/* Does all that can be done before the loop runs. */
MUST_CHECK int keeper_start(struct keeper *k, struct err *e);
/* The control's on_bind. */
MUST_CHECK int keeper_bind(void *owner, struct slice binding, struct err *e);
