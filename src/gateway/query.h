/* Puts secrets in a request's query. request.c has taken out the guest's own.
 */
#pragma once

#include "gateway/lease.h"

#define QUERY_SECRET_MAX (2 * KIB)

/* As lease_borrow(), for all of a decision's parameters. */
MUST_CHECK enum loan query_borrow(const struct gateway *g,
				  const struct decision *d,
				  struct refusal *why);

/* After that, in the same callback. The new target lives in the head's arena.
 */
void query_inject(const struct gateway *g, const struct decision *d,
		  struct http_msg *head);
