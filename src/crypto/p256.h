/* P-256 keys, made and checked without libcrypto's slow decoders. */
#pragma once

#include <openssl/types.h>

#include "base/slice.h"

#define P256_POINT_LEN 65 /* uncompressed */

/*
 * The signing key that a uniformly random seed yields for a context, and its
 * public point. NULL if libcrypto fails; else for EVP_PKEY_free().
 */
MUST_CHECK EVP_PKEY *p256_derive(struct slice seed, struct slice context,
				 uint8_t point[static P256_POINT_LEN]);

/* Whether these untrusted bytes are an uncompressed point on the curve. */
bool p256_is_point(struct slice point);
