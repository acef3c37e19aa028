/*
 * A certificate for this machine's own names, for clients that insist on HTTPS
 * where the operator has given none. It signs itself and is no authority, so
 * whoever trusts it trusts it for those names alone.
 */
#pragma once

#include "base/buf.h"
#include "base/home.h"

/* In the state folder: the key, then the certificate. */
#define LOCAL_TLS_FILE "local-tls.pem"

/* Makes that file unless it is there, and appends the certificate in PEM. */
MUST_CHECK int local_tls_ensure(const struct home *home, struct buf *out,
				struct err *e);
