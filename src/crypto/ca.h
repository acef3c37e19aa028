/*
 * A sandbox's certificate authority. Its P-256 key is derived, never stored, so
 * any vault with the seed can carry on for a sandbox. Distrusts leaves' keys.
 */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "base/host.h"
#include "crypto/secret.h"

#define CA_SEED_LEN 32
#define CA_OUTPUT_MAX (2 * KIB) /* of a certificate, in either form */

struct ca;

/* The same three arguments always give the same key and name. */
MUST_CHECK int ca_derive(const struct secret *seed, const char *tenant,
			 const char *sandbox, struct ca **out, struct err *e);
void ca_free(struct ca *ca);
void ca_freep(struct ca **ca);

/* Appends a self-signed certificate, good for ten years. */
MUST_CHECK int ca_write_pem(const struct ca *ca, time_t now, struct buf *out,
			    struct err *e);

/*
 * Appends, in DER, a TLS server's certificate for this host alone, good for a
 * year. A key that is not a point on the curve is ERR_INVALID.
 */
MUST_CHECK int ca_issue(const struct ca *ca, const struct host *host,
			struct slice point, time_t now, struct buf *out,
			struct err *e);
