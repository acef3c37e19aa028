/*
 * A client certificate, as the connections that show it keep it: a copy of the
 * secret, which is PEM text with the certificate, its chain and its key.
 */
#pragma once

#include <openssl/types.h>

#include "gateway/gateway.h"
#include "gateway/refusal.h"

struct identity;

MUST_CHECK struct identity *identity_new(const struct binding *b,
					 struct slice bundle);
/* NULL is harmless. */
void identity_free(struct identity *id);

/* Whether it was made from these. NULL is made from a NULL binding alone. */
bool identity_is(const struct identity *id, const struct binding *b,
		 struct slice bundle);

/* Whether its secret stands, and some rule still sends it there. */
bool identity_stands(const struct identity *id, const struct gateway *g,
		     const struct endpoint *to);

/* Has the handshake show it, if the server asks. */
MUST_CHECK int identity_offer(const struct identity *id, SSL *ssl,
			      struct refusal *why);
