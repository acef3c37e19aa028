/*
 * What is done to a response's fields before the guest sees them. Distrusts
 * the upstream, which can repeat a secret anywhere.
 */
#pragma once

#include "gateway/request.h"
#include "scrub/filter.h"

/* For any head, and for trailers. Returns how many secrets it masked. */
unsigned response_clean(struct http_msg *m, const struct treatment *t,
			const struct scrubber *s);

/*
 * For the final head of a response that is scrubbed. Rewrites it to describe
 * what the filter will yield, and sets *out, to NULL if there is no body. Fails
 * if the body cannot be read; the error quotes nothing.
 */
MUST_CHECK int response_filter(struct http_msg *head, const struct scrubber *s,
			       struct filter **out, struct err *e);
