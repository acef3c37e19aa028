/* The certificates that clients in a sandbox are told to trust. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define TRUST_BUNDLE_MAX (4 * MIB)

struct trust_sources {
	struct slice ca; /* the sandbox's own CA certificate, PEM or DER */
	/*
	 * Whether the policy lets any TLS through unopened. Only then do
	 * clients meet other issuers, and only then do they pay to load the
	 * rest.
	 */
	bool relays_tls;
	struct slice upstream_roots; /* PEM from --upstream-ca, or empty */
};

/*
 * Appends the bundle for link_trust() to out, whose cap is TRUST_BUNDLE_MAX:
 * the CA, and if relays_tls, the upstream roots and this machine's. Only
 * certificates are copied, so a key kept in the same file stays outside.
 */
MUST_CHECK int trust_bundle(const struct trust_sources *from, struct buf *out,
			    struct err *e);
