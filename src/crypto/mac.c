#include "crypto/mac.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>

#include "base/mem.h"

struct mac {
	struct secret *key;
	EVP_MAC_CTX *context;
};

struct mac *mac_new(struct secret *key)
{
	EVP_MAC *hmac = EVP_MAC_fetch(NULL, OSSL_MAC_NAME_HMAC, NULL);
	struct mac *m = NEW(struct mac);
	OSSL_PARAM params[] = {
		OSSL_PARAM_utf8_string(OSSL_MAC_PARAM_DIGEST, (void *)SN_sha256,
				       strlen(SN_sha256)),
		OSSL_PARAM_END,
	};

	REQUIRE(hmac != NULL);
	*m = (struct mac){key, EVP_MAC_CTX_new(hmac)};
	EVP_MAC_free(hmac);
	REQUIRE(m->context != NULL &&
		EVP_MAC_CTX_set_params(m->context, params));
	return m;
}

void mac_free(struct mac *m)
{
	if (m == NULL)
		return;
	EVP_MAC_CTX_free(m->context);
	secret_free(m->key);
	free(m);
}

void mac_compute(struct mac *m, struct slice message, uint8_t *out, size_t len)
{
	struct slice key = secret_expose(m->key);
	uint8_t whole[MAC_LEN];
	size_t n = 0;

	/* Early releases of OpenSSL 3.0 start afresh only if given the key. */
	REQUIRE(len <= MAC_LEN &&
		EVP_MAC_init(m->context, key.ptr, key.len, NULL) &&
		EVP_MAC_update(m->context, message.ptr, message.len) &&
		EVP_MAC_final(m->context, whole, &n, sizeof(whole)));
	memcpy(out, whole, len);
}
