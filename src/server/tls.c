#include "server/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include "http/alpn.h"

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

int tls_load(const struct settings *s, SSL_CTX **out, struct err *e)
{
	if (s->tls_cert == NULL && s->tls_key == NULL)
		return 0;
	if (s->tls_cert == NULL || s->tls_key == NULL)
		return err_set(e, ERR_INVALID,
			       "--tls-cert and --tls-key go together");

	SSL_CTX *c = *out = SSL_CTX_new(TLS_server_method());
	REQUIRE(c != NULL && SSL_CTX_set_min_proto_version(c, TLS1_2_VERSION) &&
		SSL_CTX_set_cipher_list(c, "ECDHE+AESGCM:ECDHE+CHACHA20"));
	SSL_CTX_set_options(c, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION |
				       SSL_OP_CLEANSE_PLAINTEXT);
	SSL_CTX_set_default_passwd_cb(c, no_passphrase);
	alpn_serve(c);
	if (SSL_CTX_use_certificate_chain_file(c, s->tls_cert) != 1)
		return refuse("--tls-cert", s->tls_cert,
			      "a certificate and its chain", e);
	if (SSL_CTX_use_PrivateKey_file(c, s->tls_key, SSL_FILETYPE_PEM) != 1 ||
	    SSL_CTX_check_private_key(c) != 1)
		return refuse("--tls-key", s->tls_key,
			      "the certificate's key, with no passphrase", e);
	return 0;
}
