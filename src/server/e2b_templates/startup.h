/*
 * What a template asks of a new sandbox of the E2B API. Its commands are the
 * tenant's own, and run inside; what they print is distrusted.
 */
#pragma once

#include "server/call.h"

/* Each is NULL if the template does not say. */
struct startup {
	const char *user;  /* the default for commands and files */
	const char *start; /* is left running */
	const char *ready; /* is repeated until it succeeds */
};

/* Before a create: asks for the size that the named template was built with. */
void startup_size(struct call *c, const char *name, struct sandbox_row *wish);

/* In work() or slow(), for c->sandbox. *out lasts as long as the call. */
MUST_CHECK int startup_read(struct call *c, struct startup **out);

/*
 * For then(), once the sandbox runs: runs next() afterwards, as then() itself
 * is run. If it has not become ready, it is deleted, and the call's answer is a
 * refusal that says why.
 */
void startup_run(struct call *c, const char *sandbox_id,
		 const struct startup *what, void (*next)(struct call *c));
