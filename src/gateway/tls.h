/*
 * How we speak TLS: as a server to the guest, with a key that lives and dies
 * with this process, and as a client that always verifies its upstream.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/host.h"

struct tls;

/* Cheap: each side is set up when it is first used, or by tls_prepare(). */
MUST_CHECK struct tls *tls_new(void);
void tls_free(struct tls *t);
void tls_prepare(struct tls *t);

MUST_CHECK int tls_add_roots(struct tls *t, struct slice pem, struct err *e);

/* An uncompressed P-256 point, for the vault to certify. */
struct slice tls_public_key(struct tls *t);

/* For conn_start_tls(). NULL if the leaf is not for our key. */
MUST_CHECK SSL *tls_server(struct tls *t, X509 *leaf);

/*
 * Likewise. *session is resumed if it is set, and replaced when the server
 * offers another. It must serve this one name alone, and outlive the handshake
 * and all reading; its owner ends with SSL_SESSION_free().
 */
MUST_CHECK SSL *tls_client(struct tls *t, const struct host *name,
			   bool offer_http2, SSL_SESSION **session);

/* Whether a client's handshake failed for want of the chain's root. */
bool tls_lacked_root(const SSL *ssl);
