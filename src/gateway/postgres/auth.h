/*
 * Answers a PostgreSQL server's requests for authentication, with SCRAM and
 * nothing else. Distrusts the server, which must prove itself in turn.
 */
#pragma once

#include <openssl/types.h>

#include "crypto/scram.h"
#include "gateway/refusal.h"

#define PG_AUTH_ANSWER_MAX (2 * SCRAM_MESSAGE_MAX)

/* Zeroed at first. */
struct pg_auth {
	enum {
		PG_AUTH_OFFER,
		PG_AUTH_CHALLENGE,
		PG_AUTH_OUTCOME,
		PG_AUTH_VERDICT,
		PG_AUTH_DONE,
	} awaits;
	struct scram scram;
};

/*
 * Takes the body of an Authentication message, and appends any answer. `server`
 * is its certificate, or NULL without TLS. After a failure, only
 * pg_auth_fini().
 */
MUST_CHECK int pg_auth_step(struct pg_auth *a, struct slice request,
			    X509 *server, struct slice password,
			    struct buf *out, struct refusal *why);
void pg_auth_fini(struct pg_auth *a);
