/* How we check a TLS server, whichever roots we trust. Distrusts the server. */
#pragma once

#include <openssl/types.h>

#include "base/host.h"

/* Call before any certificate is used, our own too. May be repeated. */
void verify_init(void);

/* Has a client's context refuse a server that it cannot verify. */
void verify_servers(SSL_CTX *c);

/* A client's connection to the server of that name. */
MUST_CHECK SSL *verify_connection(SSL_CTX *c, const struct host *name);
