/* Finding the command that a request names by its pid or tag. */
#pragma once

#include "server/envd/relay.h"

/* Embedded in its owner, which holds the call. */
struct selection {
	int64_t pid;
	const char *tag; /* or NULL, for the pid */
	bool even_ended; /* a command that has just ended will do */

	/* What was found. */
	char session[RESIDENT_SESSION_ID_MAX + 1];
	enum relay_state state;
	bool terminal, running;

	struct call *call;
	struct resident_call *pending;
	void (*on_done)(struct selection *s, bool found);
};

/* From the selector of that name in c->json. A failure is the call's answer. */
MUST_CHECK int selection_read(struct call *c, const char *name,
			      struct selection *out);

/*
 * On the loop, for a sandbox that runs. Calls on_done once, and not before it
 * returns. If nothing was found, the call's answer says why.
 */
void selection_start(struct selection *s,
		     void (*on_done)(struct selection *s, bool found));
/* Harmless when it is idle. */
void selection_cancel(struct selection *s);

/* Makes the answer that it has ended, or else the keeper's failure. */
void selection_refuse(const struct selection *s, const struct err *e);
