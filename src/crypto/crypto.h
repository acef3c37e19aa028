/* What every user of libcrypto shares. */
#pragma once

#include "base/err.h"
#include "base/slice.h"

/*
 * Call before anything else uses libcrypto. It then reads no configuration,
 * which is slow and could load code into a process that holds keys.
 */
void crypto_init(void);

/* From the kernel. Cannot fail. */
void crypto_random(void *out, size_t len);

/* HKDF-SHA-256 with no salt (RFC 5869). */
MUST_CHECK bool crypto_hkdf(struct slice seed, struct slice context,
			    uint8_t *out, size_t len);

/* "what: libcrypto's error code", worth -1. Empties libcrypto's queue. */
#define err_crypto(e, what) (err_fill_crypto(e, what), -1)
void err_fill_crypto(struct err *e, const char *what);
