#include "crypto/crypto.h"

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/obj_mac.h>
#include <openssl/params.h>
#include <unistd.h>

void crypto_init(void)
{
	REQUIRE(OPENSSL_init_crypto(
			OPENSSL_INIT_NO_LOAD_CONFIG |
				OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS |
				OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
				OPENSSL_INIT_NO_ADD_ALL_DIGESTS,
			NULL) == 1);
}

void crypto_random(void *out, size_t len)
{
	REQUIRE(getentropy(out, len) == 0);
}

void err_fill_crypto(struct err *e, const char *what)
{
	err_fill(e, ERR_FAILED, "%s: OpenSSL error %08lX", what,
		 ERR_peek_error());
	ERR_clear_error();
}

bool crypto_hkdf(struct slice seed, struct slice context, uint8_t *out,
		 size_t len)
{
	EVP_KDF *kdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
	EVP_KDF_CTX *c = EVP_KDF_CTX_new(kdf);
	OSSL_PARAM params[] = {
		OSSL_PARAM_utf8_string(OSSL_KDF_PARAM_DIGEST, (void *)SN_sha256,
				       strlen(SN_sha256)),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_KEY, (void *)seed.ptr,
					seed.len),
		OSSL_PARAM_octet_string(OSSL_KDF_PARAM_INFO,
					(void *)context.ptr, context.len),
		OSSL_PARAM_END,
	};
	bool ok = c != NULL && EVP_KDF_derive(c, out, len, params) > 0;

	EVP_KDF_CTX_free(c);
	EVP_KDF_free(kdf);
	return ok;
}
