/* SHA-256, a piece at a time. */
#pragma once

#include <openssl/evp.h>

#include "base/slice.h"

#define DIGEST_LEN 32

struct digest {
	uint8_t bytes[DIGEST_LEN];
};

MUST_CHECK static inline EVP_MD_CTX *digest_start(void)
{
	EVP_MD_CTX *ctx = EVP_MD_CTX_new();

	REQUIRE(ctx != NULL && EVP_DigestInit(ctx, EVP_sha256()) == 1);
	return ctx;
}

static inline void digest_add(EVP_MD_CTX *ctx, struct slice s)
{
	REQUIRE(EVP_DigestUpdate(ctx, s.ptr, s.len) == 1);
}

static inline struct digest digest_finish(EVP_MD_CTX *ctx)
{
	struct digest d;

	REQUIRE(EVP_DigestFinal_ex(ctx, d.bytes, NULL) == 1);
	return d;
}

/* For AUTO(). */
static inline void digest_freep(EVP_MD_CTX **ctx)
{
	EVP_MD_CTX_free(*ctx);
}
