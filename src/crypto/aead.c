#include "crypto/aead.h"

#include <limits.h>
#include <openssl/evp.h>

#include "base/reader.h"
#include "crypto/crypto.h"

#define FORMAT 1
#define NONCE_LEN 12
#define TAG_LEN 16

enum direction {
	OPEN,
	SEAL
};

static void cipher_freep(EVP_CIPHER_CTX **c)
{
	EVP_CIPHER_CTX_free(*c);
}

/* Does all but the tag. out has room for in. */
static bool transform(EVP_CIPHER_CTX *c, enum direction direction,
		      const struct secret *key, const uint8_t *nonce,
		      struct slice context, struct slice in, uint8_t *out)
{
	struct slice k = secret_expose(key);
	int n = 0;

	REQUIRE(k.len == AEAD_KEY_LEN && context.len <= INT_MAX &&
		in.len <= INT_MAX);
	return c != NULL &&
	       EVP_CipherInit_ex2(c, EVP_aes_256_gcm(), k.ptr, nonce,
				  direction == SEAL, NULL) &&
	       EVP_CipherUpdate(c, NULL, &n, context.ptr, (int)context.len) &&
	       EVP_CipherUpdate(c, out, &n, in.ptr, (int)in.len);
}

int aead_seal(const struct secret *key, struct slice context,
	      struct slice plain, struct buf *out, struct err *e)
{
	AUTO(cipher_freep) EVP_CIPHER_CTX *c = EVP_CIPHER_CTX_new();
	uint8_t nonce[NONCE_LEN];
	int n = 0;

	crypto_random(nonce, sizeof(nonce));
	buf_u8(out, FORMAT);
	buf_put(out, slice_of(nonce, sizeof(nonce)));

	uint8_t *text = buf_reserve(out, plain.len + TAG_LEN);
	if (text == NULL)
		return err_set(e, ERR_LIMIT, "too long to seal");
	uint8_t *tag = text + plain.len;
	if (!transform(c, SEAL, key, nonce, context, plain, text) ||
	    !EVP_CipherFinal_ex(c, tag, &n) ||
	    EVP_CIPHER_CTX_ctrl(c, EVP_CTRL_AEAD_GET_TAG, TAG_LEN, tag) <= 0)
		return err_crypto(e, "seal");
	buf_commit(out, plain.len + TAG_LEN);
	return 0;
}

bool aead_open_into(const struct secret *key, struct slice context,
		    struct slice sealed, struct buf *out)
{
	AUTO(cipher_freep) EVP_CIPHER_CTX *c = EVP_CIPHER_CTX_new();
	struct reader r = rd_new(sealed);
	uint8_t format = rd_u8(&r);
	struct slice nonce = rd_take(&r, NONCE_LEN);
	struct slice text = rd_take(&r, r.rest.len - MIN(r.rest.len, TAG_LEN));
	struct slice tag = rd_take(&r, TAG_LEN);
	uint8_t *plain = buf_reserve(out, text.len);
	int n = 0;

	if (!rd_done(&r) || format != FORMAT || plain == NULL)
		return false;
	if (!transform(c, OPEN, key, nonce.ptr, context, text, plain) ||
	    EVP_CIPHER_CTX_ctrl(c, EVP_CTRL_AEAD_SET_TAG, TAG_LEN,
				(void *)tag.ptr) <= 0 ||
	    !EVP_CipherFinal_ex(c, plain, &n)) {
		explicit_bzero(plain, text.len);
		return false;
	}
	buf_commit(out, text.len);
	return true;
}

struct secret *aead_open(const struct secret *key, struct slice context,
			 struct slice sealed)
{
	AUTO(buf_fini) struct buf plain = buf_new_wiped(SECRET_LEN_MAX);

	if (!aead_open_into(key, context, sealed, &plain))
		return NULL;
	return secret_new(buf_slice(&plain));
}
