/*
 * Calls whose answer is a new credential, which the scrubber could not know.
 * Distrusts the request: wherever a server might look for the action, so do we.
 */
#pragma once

#include "gateway/refusal.h"
#include "http/msg.h"

#define AWS_CALL_LEN 160

struct aws_minting {
	const struct binding *rule; /* whose allow_minting applies */
	struct slice service;
	const struct http_msg *head;
	struct slice body;	    /* whole, if the service needs it */
	char allowed[AWS_CALL_LEN]; /* out: a call that the rule names, if any
				     */
};

/* Whether the service can have its action in the body. */
bool aws_minting_needs_body(struct slice service);

/* Fails if the request may be a minting call that the rule does not name. */
MUST_CHECK int aws_minting_check(struct aws_minting *m, struct refusal *why);
