#include "server/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "base/mem.h"
#include "http/alpn.h"
#include "server/e2b/local_tls.h"
#include "server/log.h"

static int no_passphrase(UNUSED char *out, UNUSED int size, UNUSED int writing,
			 UNUSED void *arg)
{
	return -1;
}

static int refuse(const char *flag, const char *path, const char *what,
		  struct err *e)
{
	ERR_clear_error();
	if (access(path, R_OK) < 0)
		return err_sys(e, "%s %s", flag, path);
	return err_set(e, ERR_INVALID, "%s %s: expected %s, in PEM", flag, path,
		       what);
}

static int load(const char *cert, const char *key, SSL_CTX **out, struct err *e)
{
	SSL_CTX *c = *out = SSL_CTX_new(TLS_server_method());
	REQUIRE(c != NULL && SSL_CTX_set_min_proto_version(c, TLS1_2_VERSION) &&
		SSL_CTX_set_cipher_list(c, "ECDHE+AESGCM:ECDHE+CHACHA20"));
	SSL_CTX_set_options(c, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
				       SSL_OP_CLEANSE_PLAINTEXT);
	SSL_CTX_set_default_passwd_cb(c, no_passphrase);
	if (SSL_CTX_use_certificate_chain_file(c, cert) != 1)
		return refuse("--tls-cert", cert, "a certificate and its chain",
			      e);
	if (SSL_CTX_use_PrivateKey_file(c, key, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(c) != 1)
		return refuse("--tls-key", key,
			      "the certificate's key, with no passphrase", e);
	return 0;
}

int tls_load(const struct settings *s, SSL_CTX **out, struct err *e)
{
	if (s->tls_cert == NULL && s->tls_key == NULL)
		return 0;
	if (s->tls_cert == NULL || s->tls_key == NULL)
		return err_set(e, ERR_INVALID,
			       "--tls-cert and --tls-key go together");
	if (load(s->tls_cert, s->tls_key, out, e) < 0)
		return -1;
	alpn_serve(*out);
	return 0;
}

/*
 * Offers no HTTP/2. Python's client drops a response without resetting its
 * stream, so an interpreter would never hear that its caller has left.
 */
SSL_CTX *tls_load_local(const struct settings *s)
{
	AUTO(freep) char *path = xasprintf("%s/" LOCAL_TLS_FILE, s->home.path);
	SSL_CTX *c = NULL;
	struct err e;

	if (access(path, F_OK) == 0 && load(path, path, &c, &e) < 0) {
		server_log_error("local_tls_unusable", &e);
		SSL_CTX_free(TAKE(c));
	}
	return c;
}
