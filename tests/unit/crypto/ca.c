#include "crypto/ca.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/text.h"
#include "crypto/p256.h"
#include "unit/unit.h"

#define SEED "0123456789abcdef0123456789abcdef"
#define OTHER_SEED "0123456789abcdef0123456789abcdeF"
#define NOW ((time_t)1800000000)
#define DAY ((time_t)86400)
#define LONG_LABEL                                                             \
	"a123456789b123456789c123456789d123456789e123456789f123456789"

struct identity {
	const char *seed, *tenant, *sandbox;
};

static const struct identity ours = {SEED, "acme", "one"};
static uint8_t point[P256_POINT_LEN];

static void x509_freep(X509 **x)
{
	X509_free(*x);
}

static struct ca *derive(struct identity who)
{
	AUTO(secret_freep)
	struct secret *seed = secret_new(slice_str(who.seed));
	struct ca *ca = NULL;
	struct err e;

	assert_int_equal(ca_derive(seed, who.tenant, who.sandbox, &ca, &e), 0);
	return ca;
}

static X509 *root_of(struct identity who)
{
	AUTO(ca_freep) struct ca *ca = derive(who);
	AUTO(buf_fini) struct buf pem = buf_new(CA_OUTPUT_MAX);
	struct err e;

	assert_int_equal(ca_write_pem(ca, NOW, &pem, &e), 0);

	BIO *bio = BIO_new_mem_buf(pem.mem, (int)buf_len(&pem));
	X509 *root = PEM_read_bio_X509(bio, NULL, NULL, NULL);
	BIO_free(bio);
	assert_non_null(root);
	return root;
}

/* NULL if the key is refused. */
static X509 *leaf_with_key(const char *name, struct slice key)
{
	AUTO(ca_freep) struct ca *ca = derive(ours);
	AUTO(buf_fini) struct buf der = buf_new(CA_OUTPUT_MAX);
	struct host host;
	struct err e;

	assert_int_equal(host_parse(slice_str(name), &host, &e), 0);
	if (ca_issue(ca, &host, key, NOW, &der, &e) < 0) {
		assert_int_equal(e.code, ERR_INVALID);
		return NULL;
	}

	const uint8_t *bytes = der.mem;
	return d2i_X509(NULL, &bytes, (long)buf_len(&der));
}

static X509 *leaf_for(const char *name)
{
	return leaf_with_key(name, slice_of(point, sizeof(point)));
}

/* As strictly as OpenSSL can. Returns its X509_V_ code. */
static int verify(struct identity trusted, X509 *leaf, const char *name,
		  time_t when)
{
	AUTO(x509_freep) X509 *root = root_of(trusted);
	X509_STORE *store = X509_STORE_new();
	X509_STORE_CTX *c = X509_STORE_CTX_new();
	X509_VERIFY_PARAM *how = X509_STORE_get0_param(store);

	X509_STORE_add_cert(store, root);
	X509_VERIFY_PARAM_set_flags(
		how, X509_V_FLAG_X509_STRICT | X509_V_FLAG_CHECK_SS_SIGNATURE);
	X509_VERIFY_PARAM_set_purpose(how, X509_PURPOSE_SSL_SERVER);
	X509_VERIFY_PARAM_set_auth_level(how, 3);
	X509_VERIFY_PARAM_set_time(how, when);
	X509_VERIFY_PARAM_set_hostflags(how,
					X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	if (!X509_VERIFY_PARAM_set1_ip_asc(how, name))
		X509_VERIFY_PARAM_set1_host(how, name, 0);
	assert_true(X509_STORE_CTX_init(c, store, leaf, NULL));

	bool good = X509_verify_cert(c) == 1;
	int code = X509_STORE_CTX_get_error(c);
	X509_STORE_CTX_free(c);
	X509_STORE_free(store);
	assert_int_equal(good, code == X509_V_OK);
	return code;
}

TEST(a_leaf_verifies_strictly_for_its_host_alone)
{
	static const char *const cases[][2] = {
		{"api.example.com", "example.com"},
		{"api.example.com", "x.api.example.com"},
		{LONG_LABEL "." LONG_LABEL ".example", "example.com"},
		{"192.0.2.1", "192.0.2.2"},
		{"2001:db8::1", "2001:db8::2"},
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		AUTO(x509_freep) X509 *leaf = leaf_for(cases[i][0]);

		assert_int_equal(verify(ours, leaf, cases[i][0], NOW),
				 X509_V_OK);
		assert_int_not_equal(verify(ours, leaf, cases[i][1], NOW),
				     X509_V_OK);
		assert_int_equal(X509_check_ca(leaf), 0);
	}
}

TEST(a_leaf_allows_for_a_slow_clock_and_lasts_a_year)
{
	static const struct {
		int days, code;
	} cases[] = {
		{-3, X509_V_ERR_CERT_NOT_YET_VALID},
		{-1, X509_V_OK},
		{364, X509_V_OK},
		{366, X509_V_ERR_CERT_HAS_EXPIRED},
	};
	AUTO(x509_freep) X509 *leaf = leaf_for("a.example");

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		assert_int_equal(verify(ours, leaf, "a.example",
					NOW + cases[i].days * DAY),
				 cases[i].code);
}

TEST(no_other_authority_shares_a_key_or_a_name)
{
	static const struct identity others[] = {
		{OTHER_SEED, "acme", "one"},
		{SEED, "other", "one"},
		{SEED, "acme", "two"},
		{SEED, "acmeo", "ne"},
	};
	AUTO(x509_freep) X509 *leaf = leaf_for("a.example");

	for (size_t i = 0; i < ARRAY_LEN(others); i++) {
		AUTO(x509_freep) X509 *root = root_of(others[i]);

		assert_int_equal(X509_verify(leaf, X509_get0_pubkey(root)), 0);
		assert_int_not_equal(X509_NAME_cmp(X509_get_issuer_name(leaf),
						   X509_get_subject_name(root)),
				     0);
	}
}

TEST(serial_numbers_differ)
{
	AUTO(x509_freep) X509 *first = leaf_for("a.example");
	AUTO(x509_freep) X509 *second = leaf_for("a.example");

	assert_int_not_equal(X509_issuer_and_serial_cmp(first, second), 0);
}

TEST(only_a_point_on_the_curve_is_certified)
{
	static const uint8_t origin[P256_POINT_LEN] = {4};
	uint8_t altered[P256_POINT_LEN] = {0};
	struct slice key = slice_of(altered, sizeof(altered));

	assert_null(leaf_with_key("a.example", S("")));
	assert_null(leaf_with_key("a.example", S("\0")));
	assert_null(leaf_with_key("a.example", slice_of(point, 33)));
	assert_null(leaf_with_key("a.example", slice_of(origin, key.len)));
	for (size_t i = 0; i < sizeof(altered); i += 16) {
		memcpy(altered, point, sizeof(altered));
		altered[i] ^= 2;
		assert_null(leaf_with_key("a.example", key));
	}
}

/* A running sandbox trusts the key across an upgrade. Computed with Python. */
TEST(derivation_never_changes)
{
	AUTO(buf_fini) struct buf hex = buf_new(KIB);

	text_hex(&hex, slice_of(point, sizeof(point)));
	assert_slice(buf_slice(&hex),
		     "04232a9cfaeb60082afacacac8706a5598a57720dcba"
		     "cbc5c571826c27c048a908710ded9f3e74d8e3b1313b"
		     "dfe7c1b21491bead3eb723dbb07e026b9efe2502ca");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_leaf_verifies_strictly_for_its_host_alone),
		cmocka_unit_test(
			a_leaf_allows_for_a_slow_clock_and_lasts_a_year),
		cmocka_unit_test(no_other_authority_shares_a_key_or_a_name),
		cmocka_unit_test(serial_numbers_differ),
		cmocka_unit_test(only_a_point_on_the_curve_is_certified),
		cmocka_unit_test(derivation_never_changes),
	};

	EVP_PKEY_free(p256_derive(S(SEED), S("context"), point));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
