/*
 * Sealing with AES-256-GCM. A sealed text is: u8 format (1), a random 12-byte
 * nonce, the ciphertext, a 16-byte tag. Distrusts sealed texts.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "crypto/secret.h"

#define AEAD_KEY_LEN 32
#define AEAD_OVERHEAD 29
#define AEAD_SEALED_MAX (SECRET_LEN_MAX + AEAD_OVERHEAD)

/* Appends plain, of less than 2 GiB, sealed and tied to context. */
MUST_CHECK int aead_seal(const struct secret *key, struct slice context,
			 struct slice plain, struct buf *out, struct err *e);

/* NULL unless this was sealed under this key with this context, unaltered. */
MUST_CHECK struct secret *aead_open(const struct secret *key,
				    struct slice context, struct slice sealed);
/* The same for what is no secret, or is larger: appends it, if it fits. */
MUST_CHECK bool aead_open_into(const struct secret *key, struct slice context,
			       struct slice sealed, struct buf *out);
