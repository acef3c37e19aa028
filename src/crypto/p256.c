#include "crypto/p256.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>

#include "crypto/crypto.h"

#define SCALAR_LEN 32
/* Enough more than the order that reducing leaves no bias to measure. */
#define WIDE_LEN 48

/* Made once: it costs as much as a signature. */
static const EC_GROUP *curve(void)
{
	static EC_GROUP *group;

	if (group == NULL)
		group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
	REQUIRE(group != NULL);
	return group;
}

/* scalar = wide mod (order - 1) + 1, which is never zero. */
static bool reduce(const uint8_t wide[static WIDE_LEN], BIGNUM *scalar)
{
	BN_CTX *c = BN_CTX_secure_new();
	BIGNUM *modulus = BN_dup(EC_GROUP_get0_order(curve()));

	BN_set_flags(scalar, BN_FLG_CONSTTIME);
	bool ok = c != NULL && modulus != NULL && BN_sub_word(modulus, 1) &&
		  BN_bin2bn(wide, WIDE_LEN, scalar) != NULL &&
		  BN_mod(scalar, scalar, modulus, c) && BN_add_word(scalar, 1);
	BN_free(modulus);
	BN_CTX_free(c);
	return ok;
}

static bool multiply(const BIGNUM *scalar, uint8_t out[static P256_POINT_LEN])
{
	EC_POINT *p = EC_POINT_new(curve());
	bool ok =
		p != NULL &&
		EC_POINT_mul(curve(), p, scalar, NULL, NULL, NULL) &&
		EC_POINT_point2oct(curve(), p, POINT_CONVERSION_UNCOMPRESSED,
				   out, P256_POINT_LEN, NULL) == P256_POINT_LEN;

	EC_POINT_free(p);
	return ok;
}

static EVP_PKEY *import(const BIGNUM *scalar,
			uint8_t point[static P256_POINT_LEN])
{
	EVP_PKEY_CTX *c = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
	EVP_PKEY *key = NULL;
	uint8_t native[SCALAR_LEN];
	OSSL_PARAM params[] = {
		OSSL_PARAM_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME,
				       (void *)SN_X9_62_prime256v1,
				       strlen(SN_X9_62_prime256v1)),
		OSSL_PARAM_BN(OSSL_PKEY_PARAM_PRIV_KEY, native, sizeof(native)),
		OSSL_PARAM_octet_string(OSSL_PKEY_PARAM_PUB_KEY, point,
					P256_POINT_LEN),
		OSSL_PARAM_END,
	};
	bool ok = c != NULL &&
		  BN_bn2nativepad(scalar, native, sizeof(native)) > 0 &&
		  EVP_PKEY_fromdata_init(c) > 0 &&
		  EVP_PKEY_fromdata(c, &key, EVP_PKEY_KEYPAIR, params) > 0;

	explicit_bzero(native, sizeof(native));
	EVP_PKEY_CTX_free(c);
	return ok ? key : NULL;
}

EVP_PKEY *p256_derive(struct slice seed, struct slice context,
		      uint8_t point[static P256_POINT_LEN])
{
	BIGNUM *scalar = BN_secure_new();
	EVP_PKEY *key = NULL;
	uint8_t wide[WIDE_LEN];

	if (scalar != NULL && crypto_hkdf(seed, context, wide, sizeof(wide)) &&
	    reduce(wide, scalar) && multiply(scalar, point))
		key = import(scalar, point);
	explicit_bzero(wide, sizeof(wide));
	BN_clear_free(scalar);
	return key;
}

bool p256_is_point(struct slice point)
{
	if (point.len != P256_POINT_LEN ||
	    point.ptr[0] != POINT_CONVERSION_UNCOMPRESSED)
		return false;

	EC_POINT *p = EC_POINT_new(curve());
	bool ok = p != NULL &&
		  EC_POINT_oct2point(curve(), p, point.ptr, point.len, NULL) &&
		  EC_POINT_is_on_curve(curve(), p, NULL) == 1;
	EC_POINT_free(p);
	ERR_clear_error();
	return ok;
}
