#include "server/e2b/local_tls.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/pem.h"
#include "crypto/crypto.h"
#include "server/e2b/access.h"

#define DAYS 3650
#define FILE_MAX (16 * KIB)

static const struct {
	int nid;
	const char *value; /* in the syntax of x509v3_config(5) */
} extensions[] = {
	{NID_basic_constraints, "critical,CA:FALSE"},
	{NID_ext_key_usage, "serverAuth"},
	{NID_subject_alt_name,
	 "DNS:localhost,DNS:*." E2B_LOCAL_DOMAIN ",IP:127.0.0.1,IP:::1"},
};

static bool add_extensions(X509 *x)
{
	bool ok = true;

	for (size_t i = 0; ok && i < ARRAY_LEN(extensions); i++) {
		X509_EXTENSION *made = X509V3_EXT_nconf_nid(
			NULL, NULL, extensions[i].nid, extensions[i].value);

		ok = made != NULL && X509_add_ext(x, made, -1);
		X509_EXTENSION_free(made);
	}
	return ok;
}

/* Clients look a root up by name, so no two state folders share one. */
static bool name(X509 *x)
{
	X509_NAME *subject = X509_get_subject_name(x);
	char text[ID_SIZE];

	id_new("airlock ", text);
	return X509_NAME_add_entry_by_NID(subject, NID_commonName,
					  MBSTRING_UTF8, (uint8_t *)text, -1,
					  -1, 0) &&
	       X509_set_issuer_name(x, subject);
}

static bool certify(X509 *x, EVP_PKEY *key)
{
	return X509_set_version(x, X509_VERSION_3) &&
	       ASN1_INTEGER_set(X509_get_serialNumber(x), 1) && name(x) &&
	       X509_time_adj_ex(X509_getm_notBefore(x), -1, 0, NULL) != NULL &&
	       X509_time_adj_ex(X509_getm_notAfter(x), DAYS, 0, NULL) != NULL &&
	       X509_set_pubkey(x, key) && add_extensions(x) &&
	       X509_sign(x, key, EVP_sha256()) > 0;
}

static int write_new(int fd, struct err *e)
{
	EVP_PKEY *key = EVP_EC_gen("P-256");
	BIO *file = BIO_new_fd(fd, BIO_NOCLOSE);
	X509 *x = X509_new();
	bool ok = key != NULL && file != NULL && x != NULL && certify(x, key) &&
		  PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL,
					   NULL) &&
		  PEM_write_bio_X509(file, x);

	X509_free(x);
	BIO_free(file);
	EVP_PKEY_free(key);
	return ok ? 0 : err_crypto(e, "make " LOCAL_TLS_FILE);
}

/* It appears whole, and of two that are made at once the first stays. */
static int create(int dir, struct err *e)
{
	AUTO(freep) char *draft = xasprintf(LOCAL_TLS_FILE ".%d", getpid());
	AUTO(closep)
	int fd = openat(dir, draft,
			O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
			0600);

	if (fd < 0)
		return err_sys(e, "create " LOCAL_TLS_FILE);
	int result = write_new(fd, e);
	if (result == 0 &&
	    (fsync(fd) < 0 || linkat(dir, draft, dir, LOCAL_TLS_FILE, 0) < 0) &&
	    errno != EEXIST)
		result = err_sys(e, "store " LOCAL_TLS_FILE);
	unlinkat(dir, draft, 0);
	return result;
}

int local_tls_ensure(const struct home *home, struct buf *out, struct err *e)
{
	AUTO(buf_fini) struct buf both = buf_new_wiped(FILE_MAX);

	if ((faccessat(home->fd, LOCAL_TLS_FILE, F_OK, 0) < 0 &&
	     create(home->fd, e) < 0) ||
	    file_read(home->fd, LOCAL_TLS_FILE, &both, e) < 0)
		return -1;
	pem_copy_certificates(out, buf_slice(&both));
	return 0;
}
