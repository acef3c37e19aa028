#include "gateway/roots.h"

#include <openssl/err.h>
#include <openssl/x509.h>

#include "crypto/ca.h"
#include "crypto/p256.h"
#include "unit/gateway/support.h"

#define ARMOURED(text)                                                         \
	"-----BEGIN CERTIFICATE-----\n" text "\n-----END CERTIFICATE-----\n"

static struct ca *ca_named(const char *name)
{
	static const uint8_t zeros[CA_SEED_LEN];
	struct secret *seed = secret_new(slice_of(zeros, sizeof(zeros)));
	struct ca *ca = NULL;
	struct err e;

	assert_int_equal(ca_derive(seed, "tenant", name, &ca, &e), 0);
	secret_free(seed);
	return ca;
}

static void add_root(struct roots *r, const char *name)
{
	AUTO(ca_freep) struct ca *ca = ca_named(name);
	AUTO(buf_fini) struct buf pem = buf_new(CA_OUTPUT_MAX);
	struct err e;

	assert_int_equal(ca_write_pem(ca, time(NULL), &pem, &e), 0);
	assert_int_equal(roots_add(r, slice_trim(buf_slice(&pem)), &e), 0);
}

static X509 *leaf_from(const char *issuer)
{
	AUTO(ca_freep) struct ca *ca = ca_named(issuer);
	AUTO(buf_fini) struct buf der = buf_new(CA_OUTPUT_MAX);
	struct host host = host_of(API);
	uint8_t point[P256_POINT_LEN];
	struct err e;

	EVP_PKEY_free(p256_derive(S("seed"), S("leaf"), point));
	assert_int_equal(ca_issue(ca, &host, slice_of(point, sizeof(point)),
				  time(NULL), &der, &e),
			 0);

	struct slice bytes = buf_slice(&der);

	return d2i_X509(NULL, &bytes.ptr, (long)bytes.len);
}

static bool trusts(struct roots *r, X509_STORE *store, const char *issuer)
{
	X509 *leaf = leaf_from(issuer);
	X509_STORE_CTX *context = X509_STORE_CTX_new();

	ERR_clear_error();
	roots_load_issuers(r, leaf, store);
	assert_int_equal(ERR_peek_error(), 0);
	assert_true(X509_STORE_CTX_init(context, store, leaf, NULL));

	bool verified = X509_verify_cert(context) == 1;

	X509_STORE_CTX_free(context);
	X509_free(leaf);
	return verified;
}

TEST(a_root_is_loaded_when_a_certificate_names_it)
{
	static const struct {
		const char *issuer;
		bool trusted;
		int loaded;
	} steps[] = {
		{"stranger", false, 0}, {"second", true, 1},
		{"second", true, 1},	{"first", true, 2},
		{"stranger", false, 2},
	};
	struct roots *r = roots_new();
	X509_STORE *store = X509_STORE_new();

	add_root(r, "first");
	add_root(r, "second");
	add_root(r, "third");
	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		assert_int_equal(trusts(r, store, steps[i].issuer),
				 steps[i].trusted);
		assert_int_equal(
			sk_X509_OBJECT_num(X509_STORE_get0_objects(store)),
			steps[i].loaded);
	}
	add_root(r, "stranger");
	assert_true(trusts(r, store, "stranger"));
	X509_STORE_free(store);
	roots_free(r);
}

TEST(debris_hides_no_root)
{
	static const char *const cases[] = {
		"",
		"# a comment",
		ARMOURED(""),
		ARMOURED("!!!!"),
		ARMOURED("AAAA"),
		"-----BEGIN CERTIFICATE-----\nAAAA",
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct roots *r = roots_new();
		X509_STORE *store = X509_STORE_new();
		struct err e;

		assert_int_equal(roots_add(r, slice_str(cases[i]), &e), 0);
		add_root(r, "first");
		if (!trusts(r, store, "first"))
			fail_msg("after %s", cases[i]);
		X509_STORE_free(store);
		roots_free(r);
	}
}

TEST(the_text_is_bounded)
{
	AUTO(freep) char *text = xcalloc(5, MIB);
	struct roots *r = roots_new();
	struct err e;

	assert_int_equal(roots_add(r, slice_of(text, 5 * MIB), &e), 0);
	assert_int_equal(roots_add(r, slice_of(text, 5 * MIB), &e), -1);
	assert_int_equal(e.code, ERR_LIMIT);
	roots_free(r);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_root_is_loaded_when_a_certificate_names_it),
		cmocka_unit_test(debris_hides_no_root),
		cmocka_unit_test(the_text_is_bounded),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
