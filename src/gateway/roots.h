/*
 * The roots that upstreams are verified against. Parsing a system's bundle
 * takes OpenSSL 3 longer than starting a sandbox takes us, so a root is parsed
 * only once a server's chain names it.
 */
#pragma once

#include <openssl/types.h>

#include "base/err.h"
#include "base/slice.h"

struct roots;

MUST_CHECK struct roots *roots_new(void);
void roots_free(struct roots *r);

/* Copies the text. Whatever in it is not a certificate is skipped. */
MUST_CHECK int roots_add(struct roots *r, struct slice pem, struct err *e);

/* Puts into the store every root that could have issued this certificate. */
void roots_load_issuers(struct roots *r, const X509 *certificate,
			X509_STORE *store);
