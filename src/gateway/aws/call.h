/*
 * The AWS side of one exchange: which key the guest signed with, whether the
 * call may go, and its new signature. Distrusts the request.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/lease.h"
#include "gateway/upload.h"

/* The longest body that is held, for a hash that must precede it. */
#define AWS_HELD_MAX (72 * MIB)

struct aws_call;

/*
 * NULL unless the request is signed, or is for a host of an aws_sigv4 rule.
 * The head and the upload must outlive it. All of these take NULL.
 */
MUST_CHECK struct aws_call *aws_call_new(const struct policy *p,
					 const struct host *name,
					 struct http_msg *head,
					 struct upload *upload);
void aws_call_free(struct aws_call *c);

/* For policy_decide(). */
struct aws_scope aws_call_scope(const struct aws_call *c);

/*
 * After an allowing decision, whether the request can go. A wait is for the
 * vault, or for the end of the body if aws_call_holds().
 */
enum loan aws_call_prepare(struct aws_call *c, struct gateway *g,
			   const struct decision *d, struct refusal *why);
bool aws_call_holds(const struct aws_call *c);

/* In the same turn, signs a copy of the head that will not change again. */
void aws_call_sign(struct aws_call *c, struct http_msg *sent);

/* After the final head, the response may need more than the usual scrubber. */
void aws_call_answered(struct aws_call *c, uint16_t status,
		       const struct scrubber *usual);
const struct scrubber *aws_call_scrubber(const struct aws_call *c,
					 const struct scrubber *usual);

/* Answers as AWS would. False, with nothing sent, if the client is not AWS's.
 */
bool aws_call_refuse(const struct aws_call *c, struct http_stream *guest,
		     const struct refusal *why);
/* Notes a call that minted credentials. The record then borrows from c. */
void aws_call_record(const struct aws_call *c, struct audit_record *r);
