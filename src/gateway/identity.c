#include "gateway/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/mem.h"
#include "crypto/secret.h"
#include "gateway/lease.h"

struct identity {
	char *reference;
	struct secret *bundle;
};

struct identity *identity_new(const struct binding *b, struct slice bundle)
{
	struct identity *id = NEW(struct identity);

	id->reference = xstrdup(b->reference);
	id->bundle = secret_new(bundle);
	return id;
}

void identity_free(struct identity *id)
{
	if (id == NULL)
		return;
	free(id->reference);
	secret_free(id->bundle);
	free(id);
}

bool identity_is(const struct identity *id, const struct binding *b,
		 struct slice bundle)
{
	if (id == NULL || b == NULL)
		return id == NULL && b == NULL;
	return strcmp(id->reference, b->reference) == 0 &&
	       secret_equal(id->bundle, bundle);
}

bool identity_stands(const struct identity *id, const struct gateway *g,
		     const struct endpoint *to)
{
	const struct binding *b;
	struct refusal why;

	for (size_t i = 0; (b = policy_binding(g->policy, i)) != NULL; i++)
		if (b->kind == BINDING_CERTIFICATE && b->port == to->port &&
		    host_eq(b->host, &to->host) &&
		    strcmp(b->reference, id->reference) == 0)
			return lease_stands(g->lease, b, &why) == 0;
	return false;
}

/* Otherwise OpenSSL would look for a terminal to ask at. */
static int no_password(UNUSED char *out, UNUSED int size, UNUSED int writing,
		       UNUSED void *arg)
{
	return -1;
}

/* Reading skips blocks of other kinds, so the key may come first or last. */
static const char *load(SSL *ssl, BIO *pem)
{
	X509 *leaf = PEM_read_bio_X509(pem, NULL, no_password, NULL), *issuer;
	STACK_OF(X509) *chain = sk_X509_new_null();
	const char *fault = NULL;

	while ((issuer = PEM_read_bio_X509(pem, NULL, no_password, NULL)))
		REQUIRE(sk_X509_push(chain, issuer) > 0);
	REQUIRE(BIO_reset(pem) == 1);

	EVP_PKEY *key = PEM_read_bio_PrivateKey(pem, NULL, no_password, NULL);

	if (leaf == NULL)
		fault = "holds no certificate in PEM";
	else if (key == NULL)
		fault = "holds no unencrypted private key in PEM";
	else if (X509_check_private_key(leaf, key) != 1)
		fault = "holds a key that is not its first certificate's";
	else if (SSL_use_cert_and_key(ssl, leaf, key, chain, 1) != 1)
		fault = "holds a key or a signature that is too weak for TLS";
	X509_free(leaf);
	sk_X509_pop_free(chain, X509_free);
	EVP_PKEY_free(key);
	return fault;
}

int identity_offer(const struct identity *id, SSL *ssl, struct refusal *why)
{
	struct slice text = secret_expose(id->bundle);
	BIO *pem = BIO_new_mem_buf(text.ptr, (int)text.len);

	REQUIRE(pem != NULL);
	const char *fault = load(ssl, pem);

	BIO_free(pem);
	ERR_clear_error();
	if (fault == NULL)
		return 0;
	refusal_fill(why, 403, "the secret %s %s", id->reference, fault);
	refusal_advise(why,
		       "run `cat cert.pem key.pem | airlock secret set %s`",
		       id->reference);
	return -1;
}
