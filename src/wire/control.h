/*
 * What is asked of a running keeper on its control socket, and what it answers.
 * A connection carries one request. Only the keeper's own user may connect. The
 * two may come from different builds, so a request starts with its version.
 */
#pragma once

#include "base/cdefs.h"

#define CONTROL_VERSION 1
#define CONTROL_REQUEST_MAX (MIB + 4)
#define CONTROL_ANSWER_MAX (4 * KIB)
#define CONTROL_WAIT_MS 60000 /* for an answer; a keeper needs far less */

enum control_request {
	/* be32 version, a policy. Answered once no flow has the older one. */
	CONTROL_SET_POLICY = 1,
};

enum control_answer {
	CONTROL_DONE = 1,
	/* The cause, as text. */
	CONTROL_FAILED,
};
