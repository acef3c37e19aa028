/*
 * What the guest says it has signed a request with, and for. The signature is
 * not checked: the stand-in is no secret. Distrusts the request.
 */
#pragma once

#include "http/msg.h"
#include "policy/policy.h"

enum aws_signer {
	AWS_UNSIGNED,
	AWS_STAND_IN,	/* with SigV4, in the head or the query */
	AWS_UNREADABLE, /* the stand-in, in some other way */
	AWS_FOREIGN,	/* any other key */
};

struct aws_claim {
	enum aws_signer signer;
	struct aws_scope scope; /* if it could be read; in the head's arena */
	bool presigned;
};

struct aws_claim aws_claim_read(struct http_msg *head);

/* Removes the guest's signature, and all that is only there for it. */
void aws_claim_remove(struct http_msg *head);

/* Whether a query's name, as it was sent, is this one, in any case. */
bool aws_name_is(struct slice sent, struct slice name);
