#include "crypto/ca.h"

#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>

#include "base/mem.h"
#include "base/text.h"
#include "crypto/crypto.h"
#include "crypto/p256.h"

#define CA_DAYS 3650
#define LEAF_DAYS 365
#define BACKDATE_DAYS 2 /* for guests whose clocks are behind */
#define SERIAL_LEN 16
#define KEY_ID_LEN 20
#define COMMON_NAME_MAX 64 /* RFC 5280, appendix A.1 */

struct ca {
	EVP_PKEY *key;
	uint8_t point[P256_POINT_LEN];
	uint8_t key_id[KEY_ID_LEN];
	X509_NAME *name;
};

struct extension {
	int nid;
	const char *value; /* in the syntax of x509v3_config(5) */
};

/* What sets one kind of certificate apart from the other. */
struct profile {
	int days;
	struct extension extensions[3];
};

static const struct profile ca_profile = {
	CA_DAYS,
	{
		{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
		{NID_key_usage, "critical,keyCertSign,cRLSign"},
	},
};

static const struct profile leaf_profile = {
	LEAF_DAYS,
	{
		{NID_basic_constraints, "critical,CA:FALSE"},
		{NID_key_usage, "critical,digitalSignature"},
		{NID_ext_key_usage, "serverAuth"},
	},
};

static void x509_freep(X509 **x)
{
	X509_free(*x);
}

/* RFC 7093, section 2, method 1. */
static bool key_id(struct slice point, uint8_t out[static KEY_ID_LEN])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	if (SHA256(point.ptr, point.len, digest) == NULL)
		return false;
	memcpy(out, digest, KEY_ID_LEN);
	return true;
}

static bool name_add(X509_NAME *name, int nid, struct slice text)
{
	return X509_NAME_add_entry_by_NID(name, nid, MBSTRING_UTF8, text.ptr,
					  (int)text.len, -1, 0);
}

/* Clients look an issuer up by name, so no two authorities share one. */
static bool name_ca(struct ca *ca)
{
	uint8_t room[COMMON_NAME_MAX];
	struct buf text = buf_over(room, sizeof(room));

	buf_str(&text, "airlock sandbox CA ");
	text_hex(&text, slice_of(ca->key_id, 8));
	ca->name = X509_NAME_new();
	return ca->name != NULL &&
	       name_add(ca->name, NID_organizationName, S("airlock")) &&
	       name_add(ca->name, NID_commonName, buf_slice(&text));
}

int ca_derive(const struct secret *seed, const char *tenant,
	      const char *sandbox, struct ca **out, struct err *e)
{
	AUTO(ca_freep) struct ca *ca = NEW(struct ca);
	AUTO(buf_fini) struct buf context = buf_new(KIB);

	buf_str8(&context, S("airlock sandbox CA 1"));
	buf_str8(&context, slice_str(tenant));
	buf_str8(&context, slice_str(sandbox));
	if (context.bad)
		return err_set(e, ERR_LIMIT, "a sandbox's name is too long");
	ca->key = p256_derive(secret_expose(seed), buf_slice(&context),
			      ca->point);
	if (ca->key == NULL ||
	    !key_id(slice_of(ca->point, sizeof(ca->point)), ca->key_id) ||
	    !name_ca(ca))
		return err_crypto(e, "derive the sandbox's CA");
	*out = TAKE(ca);
	return 0;
}

void ca_free(struct ca *ca)
{
	if (ca == NULL)
		return;
	EVP_PKEY_free(ca->key);
	X509_NAME_free(ca->name);
	free(ca);
}

void ca_freep(struct ca **ca)
{
	ca_free(TAKE(*ca));
}

static bool set_serial(X509 *x)
{
	uint8_t serial[SERIAL_LEN];

	crypto_random(serial, sizeof(serial));
	serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no padding */
	return ASN1_STRING_set(X509_get_serialNumber(x), serial,
			       sizeof(serial));
}

static bool set_validity(X509 *x, time_t now, int days)
{
	return X509_time_adj_ex(X509_getm_notBefore(x), -BACKDATE_DAYS, 0,
				&now) != NULL &&
	       X509_time_adj_ex(X509_getm_notAfter(x), days, 0, &now) != NULL;
}

/* X509_set_pubkey() would encode and decode the key, for a millisecond. */
static bool set_key(X509 *x, struct slice point)
{
	uint8_t *copy = OPENSSL_memdup(point.ptr, point.len);

	if (copy != NULL &&
	    X509_PUBKEY_set0_param(
		    X509_get_X509_PUBKEY(x),
		    OBJ_nid2obj(NID_X9_62_id_ecPublicKey), V_ASN1_OBJECT,
		    OBJ_nid2obj(NID_X9_62_prime256v1), copy, (int)point.len))
		return true;
	OPENSSL_free(copy);
	return false;
}

static bool add_extensions(X509 *x, const struct profile *p)
{
	bool ok = true;

	for (size_t i = 0; ok && i < ARRAY_LEN(p->extensions); i++) {
		const struct extension *want = &p->extensions[i];

		if (want->value == NULL)
			break;
		X509_EXTENSION *made = X509V3_EXT_nconf_nid(
			NULL, NULL, want->nid, want->value);
		ok = made != NULL && X509_add_ext(x, made, -1);
		X509_EXTENSION_free(made);
	}
	return ok;
}

static bool add_value(X509 *x, int nid, void *value)
{
	return X509_add1_ext_i2d(x, nid, value, 0, X509V3_ADD_DEFAULT) == 1;
}

/* A string for an encoder to read, which borrows s. */
static ASN1_STRING asn1_view(int type, struct slice s)
{
	return (ASN1_STRING){
		.type = type, .data = (void *)s.ptr, .length = (int)s.len};
}

static bool add_key_ids(X509 *x, const struct ca *ca, struct slice point)
{
	uint8_t id[KEY_ID_LEN] = {0};
	ASN1_STRING subject =
		asn1_view(V_ASN1_OCTET_STRING, slice_of(id, KEY_ID_LEN));
	ASN1_STRING issuer = asn1_view(V_ASN1_OCTET_STRING,
				       slice_of(ca->key_id, KEY_ID_LEN));
	AUTHORITY_KEYID authority = {.keyid = &issuer};

	return key_id(point, id) &&
	       add_value(x, NID_subject_key_identifier, &subject) &&
	       add_value(x, NID_authority_key_identifier, &authority);
}

/* Everything but the subject and the signature. */
static bool fill(X509 *x, const struct ca *ca, const struct profile *p,
		 struct slice point, time_t now)
{
	return x != NULL && X509_set_version(x, X509_VERSION_3) &&
	       set_serial(x) && X509_set_issuer_name(x, ca->name) &&
	       set_validity(x, now, p->days) && set_key(x, point) &&
	       add_extensions(x, p) && add_key_ids(x, ca, point);
}

static bool add_alt_name(X509 *x, const struct host *host)
{
	struct slice addr = slice_of(&host->addr, sizeof(host->addr));
	ASN1_STRING value = asn1_view(V_ASN1_IA5STRING, slice_str(host->text));
	GENERAL_NAME name = {.type = GEN_DNS, .d.dNSName = &value};

	if (host->is_addr) {
		if (addr_is_v4(&host->addr))
			addr = slice_skip(addr, addr.len - sizeof(in_addr_t));
		value = asn1_view(V_ASN1_OCTET_STRING, addr);
		name.type = GEN_IPADD;
	}

	GENERAL_NAMES *names = sk_GENERAL_NAME_new_null();
	bool ok = names != NULL && sk_GENERAL_NAME_push(names, &name) > 0 &&
		  add_value(x, NID_subject_alt_name, names);
	sk_GENERAL_NAME_free(names);
	return ok;
}

/* Clients read the alternative name. The common one is for people. */
static bool name_leaf(X509 *x, const struct host *host)
{
	X509_NAME *subject = X509_get_subject_name(x);
	struct slice text = slice_str(host->text);

	return name_add(subject, NID_organizationName, S("airlock")) &&
	       (text.len > COMMON_NAME_MAX ||
		name_add(subject, NID_commonName, text)) &&
	       add_alt_name(x, host);
}

static bool sign(X509 *x, const struct ca *ca,
		 int (*encode)(BIO *, const X509 *), struct buf *out)
{
	BIO *bio = BIO_new(BIO_s_mem());
	char *bytes = NULL;
	bool ok = bio != NULL && X509_sign(x, ca->key, EVP_sha256()) > 0 &&
		  encode(bio, x) > 0;

	if (ok) {
		long len = BIO_get_mem_data(bio, &bytes);

		buf_put(out, slice_of(bytes, (size_t)len));
	}
	BIO_free(bio);
	return ok && !out->bad;
}

int ca_write_pem(const struct ca *ca, time_t now, struct buf *out,
		 struct err *e)
{
	AUTO(x509_freep) X509 *x = X509_new();
	struct slice point = slice_of(ca->point, sizeof(ca->point));

	if (!fill(x, ca, &ca_profile, point, now) ||
	    !X509_set_subject_name(x, ca->name) ||
	    !sign(x, ca, PEM_write_bio_X509, out))
		return err_crypto(e, "make the sandbox's CA certificate");
	return 0;
}

int ca_issue(const struct ca *ca, const struct host *host, struct slice point,
	     time_t now, struct buf *out, struct err *e)
{
	AUTO(x509_freep) X509 *x = X509_new();

	if (!p256_is_point(point))
		return err_set(e, ERR_INVALID, "not a P-256 public key");
	if (!fill(x, ca, &leaf_profile, point, now) || !name_leaf(x, host) ||
	    !sign(x, ca, i2d_X509_bio, out))
		return err_crypto(e, "make a certificate");
	return 0;
}
