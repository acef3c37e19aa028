#include "crypto/crypto.h"

#include <openssl/crypto.h>
#include <openssl/err.h>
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
