/*
 * Holds a git push back until its commands have been judged. One that is
 * refused is answered as a git server would, so that git prints the reason.
 */
#pragma once

#include "gateway/refusal.h"
#include "gateway/upload.h"

struct push;

enum push_step {
	PUSH_GO,
	PUSH_WAIT,     /* for more of the body, or for its end */
	PUSH_ANSWERED, /* the guest has its whole response */
	PUSH_UNFIT,    /* to be refused as any other request is */
};

/* Borrows both. Nothing of the body may have gone upstream. */
MUST_CHECK struct push *push_new(struct http_msg *head, struct upload *upload);
void push_free(struct push *p);

/* Reads what the upload has kept so far. The last outcome fills *why. */
MUST_CHECK enum push_step push_advance(struct push *p,
				       const struct policy *policy,
				       const struct policy_request *req,
				       struct refusal *why);

/* These take NULL, for a request that was not held back. */
bool push_is_waiting(const struct push *p);
/* Judges afresh a push that has gone. */
MUST_CHECK int push_review(const struct push *p, const struct policy *policy,
			   const struct policy_request *req,
			   struct refusal *why);
/* Adds the outcome to a record, which then borrows from p. */
void push_record(const struct push *p, struct audit_record *record);
