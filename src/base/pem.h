/* Certificates in PEM text (RFC 7468), without a TLS library. Distrusts it. */
#pragma once

#include "base/buf.h"

/*
 * Finds the next CERTIFICATE block, skipping everything else, and leaves *rest
 * just after it. *base64 is what stands between its two lines.
 */
MUST_CHECK bool pem_next_certificate(struct slice *rest, struct slice *base64);

void pem_put_certificate(struct buf *out, struct slice der);

/* Appends the CERTIFICATE blocks, and nothing else of the text. */
void pem_copy_certificates(struct buf *out, struct slice pem);

/* The file of the roots that this machine trusts, or NULL. */
const char *pem_system_roots(void);
