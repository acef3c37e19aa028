/*
 * AWS Signature Version 4: pure functions, with no I/O and no clock. The
 * request may be a guest's, and can hold any bytes.
 */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "crypto/aws_key.h"

#define SIGV4_ALGORITHM "AWS4-HMAC-SHA256"
#define SIGV4_HEX_LEN 64 /* of a hash or a signature */
#define SIGV4_NAME_MAX 64
/* An Authorization value is at most this much longer than the fields' names. */
#define SIGV4_AUTHORIZATION_BASE KIB

struct sigv4_field {
	struct slice name, value; /* a name may be in any case, and repeat */
};

struct sigv4_request {
	struct slice method;
	struct slice target; /* path and query, as sent */
	/*
	 * All are signed. They must include Host, X-Amz-Date as sigv4_time()
	 * gives it, and X-Amz-Security-Token if the key has a token.
	 */
	const struct sigv4_field *fields;
	size_t nfields;
	struct slice payload; /* its hash, or a word like UNSIGNED-PAYLOAD */
};

/* Signs one request, and then the chunks of its body. */
struct sigv4;

/*
 * Keeps nothing that it is given. The region and service are at most
 * SIGV4_NAME_MAX long. NULL is harmless to free.
 */
MUST_CHECK struct sigv4 *sigv4_new(const struct aws_key *key,
				   struct slice region, struct slice service,
				   time_t now);
void sigv4_free(struct sigv4 *s);
void sigv4_freep(struct sigv4 **s);

/* Such as 20150830T123600Z. Lives as long as s. */
struct slice sigv4_time(const struct sigv4 *s);

/* Appends the value of the Authorization field. */
void sigv4_sign(struct sigv4 *s, const struct sigv4_request *req,
		struct buf *authorization);
/* Each of these continues from the last signature. */
void sigv4_sign_chunk(struct sigv4 *s, struct slice data);
/* Takes a line of "name:value\n" for each trailer. */
void sigv4_sign_trailers(struct sigv4 *s, struct slice lines);
/* The last signature. Changes with the next. */
struct slice sigv4_signature(const struct sigv4 *s);

/* SHA-256 in hexadecimal. Returns `out` as a slice. */
struct slice sigv4_hash(struct slice data, uint8_t out[static SIGV4_HEX_LEN]);

/* Whether the service is S3 or a variant, which take a path as it is. */
bool sigv4_is_s3(struct slice service);
