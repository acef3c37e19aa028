/*
 * The one job of a provider: a source, and what it has yielded so far. No error
 * quotes what a file, a command or a server gave, since it may be a secret.
 */
#pragma once

#include "base/loop.h"
#include "wire/provider.h"

/* Kept open from the start, so that jail_enter_sendless() closes nothing. */
#define JOB_FDS_RESERVED 6

struct job {
	struct provider_request request;
	struct source source;
	uint64_t began_ms; /* by the wall clock */

	struct loop *loop;
	bool failed; /* in a callback, which has filled error */
	struct err error;

	struct buf value, refresh_token;
	uint64_t expires_ms;
};

void job_init(struct job *j);
void job_fini(struct job *j);

/* Runs the loop until it is stopped, and fails if job_fail() has been called.
 */
MUST_CHECK int job_wait(struct job *j, struct err *e);
void job_fail(struct job *j, const struct err *why);

/* Gives up files, the network, new processes and root, for good. */
MUST_CHECK int job_confine(struct err *e);

/* Takes these bytes as the value, unless they are none or too many. */
MUST_CHECK int job_take(struct job *j, struct slice value, struct err *e);
/*
 * Takes what a file holds or a command printed as the value, less one line end.
 * The JSON of a credential_process also gives the expiry.
 */
MUST_CHECK int job_take_text(struct job *j, struct slice text, struct err *e);
/* Takes a JSON string's text as the value, or any other value's spelling. */
MUST_CHECK int job_take_json(struct job *j, struct slice value, struct err *e);
/* Takes the member that the source names. */
MUST_CHECK int job_take_field(struct job *j, struct slice object,
			      struct err *e);
/* Takes a JSON string that is an RFC 3339 time; `name` is for the error. */
MUST_CHECK int job_take_expiry(struct job *j, struct slice value,
			       const char *name, struct err *e);

/* The kinds that are not services. */
MUST_CHECK int file_fetch(struct job *j, struct err *e);
MUST_CHECK int command_fetch(struct job *j, struct err *e);
