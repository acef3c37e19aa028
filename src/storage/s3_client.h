/*
 * Signed requests to one bucket. Calls block, for a bounded time. It follows no
 * redirect and uses no proxy, and no error holds a key.
 */
#pragma once

#include "base/buf.h"
#include "storage/s3_url.h"

struct s3_client;

struct s3_request {
	const char *method;
	const char *target; /* below the bucket, with any query; escaped */
	struct slice body;
	size_t most;   /* of a successful answer's body */
	bool is_range; /* ask for no more than that, and drop the rest */
};

/* Does not connect yet. */
MUST_CHECK int s3_client_new(const char *url, struct s3_client **out,
			     struct err *e);
/* For AUTO(). NULL is harmless. */
void s3_client_freep(struct s3_client **c);
const struct s3_url *s3_client_url(const struct s3_client *c);

/*
 * Tries a few times, and appends the answer's body, for which `out` has room.
 * ERR_NOT_FOUND only if the bucket is there and the key is not.
 */
MUST_CHECK int s3_call(struct s3_client *c, const struct s3_request *q,
		       struct buf *out, struct err *e);
