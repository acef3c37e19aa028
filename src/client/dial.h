/* Where the server is, and connecting to it. The URL is the user's. */
#pragma once

#include "base/host.h"
#include "http/conn.h"

struct origin {
	struct endpoint to;
	bool tls;
	struct slice authority,
		prefix;	   /* of the URL; the second may be empty */
	SSL_CTX *verifier; /* if tls */
};

/*
 * Borrows url. roots is a PEM file, or NULL for the system's. Needs
 * origin_fini() whatever the result.
 */
MUST_CHECK int origin_init(struct origin *o, const char *url, const char *roots,
			   struct err *e);
void origin_fini(struct origin *o);

/* Whether nobody on a network can read what is sent there. */
bool origin_is_private(const struct origin *o);

/* Runs the loop until the connection is ready. conn_own() must follow. */
MUST_CHECK int origin_dial(const struct origin *o, struct loop *loop,
			   struct conn **out, struct err *e);
