#include "http/verify.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

void verify_init(void)
{
	/*
	 * X.509 looks a signature's hash up in the table that crypto_init()
	 * leaves empty, and takes one that is not there to be too weak.
	 */
	REQUIRE(EVP_add_digest(EVP_sha256()) && EVP_add_digest(EVP_sha384()) &&
		EVP_add_digest(EVP_sha512()));
}

void verify_servers(SSL_CTX *c)
{
	SSL_CTX_set_security_level(c, 2);
	SSL_CTX_set_verify(c, SSL_VERIFY_PEER, NULL);
	/* An operator's root need not be self-signed. */
	X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(c),
				    X509_V_FLAG_PARTIAL_CHAIN);
}

static bool expect_name(SSL *ssl, const struct host *name)
{
	X509_VERIFY_PARAM *param = SSL_get0_param(ssl);

	if (name->is_addr)
		return X509_VERIFY_PARAM_set1_ip_asc(param, name->text);
	X509_VERIFY_PARAM_set_hostflags(
		param, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS |
			       X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
	return X509_VERIFY_PARAM_set1_host(param, name->text, 0) &&
	       SSL_set_tlsext_host_name(ssl, name->text);
}

SSL *verify_connection(SSL_CTX *c, const struct host *name)
{
	SSL *ssl = SSL_new(c);

	REQUIRE(ssl != NULL && expect_name(ssl, name));
	SSL_set_connect_state(ssl);
	return ssl;
}
