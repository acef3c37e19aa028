#include "gateway/tls.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "base/mem.h"
#include "crypto/crypto.h"
#include "crypto/p256.h"
#include "gateway/roots.h"
#include "http/alpn.h"
#include "http/verify.h"

#define SEED_LEN 32

/* AES-128 first: it is the fastest, and no weaker than the key exchange. */
#define SUITES_1_3                                                             \
	"TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"                       \
	"TLS_CHACHA20_POLY1305_SHA256"

struct tls {
	SSL_CTX *server, *client;
	EVP_PKEY *key;
	uint8_t point[P256_POINT_LEN];
	struct roots *roots;
};

struct tls *tls_new(void)
{
	struct tls *t = NEW(struct tls);

	verify_init();
	t->roots = roots_new();
	return t;
}

void tls_free(struct tls *t)
{
	SSL_CTX_free(t->server);
	SSL_CTX_free(t->client);
	EVP_PKEY_free(t->key);
	roots_free(t->roots);
	free(t);
}

int tls_add_roots(struct tls *t, struct slice pem, struct err *e)
{
	return roots_add(t->roots, pem, e);
}

struct slice tls_public_key(struct tls *t)
{
	uint8_t seed[SEED_LEN];

	if (t->key == NULL) {
		crypto_random(seed, sizeof(seed));
		t->key = p256_derive(slice_of(seed, sizeof(seed)), S("gateway"),
				     t->point);
		explicit_bzero(seed, sizeof(seed));
		REQUIRE(t->key != NULL);
	}
	return slice_of(t->point, sizeof(t->point));
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
	SSL_CTX *c = SSL_CTX_new(method);

	REQUIRE(c != NULL && SSL_CTX_set_ciphersuites(c, SUITES_1_3) &&
		SSL_CTX_set_min_proto_version(c, TLS1_2_VERSION));
	SSL_CTX_set_options(c, SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_COMPRESSION);
	SSL_CTX_set_mode(c, SSL_MODE_NO_AUTO_CHAIN);
	return c;
}

static SSL_CTX *server_context(struct tls *t)
{
	if (t->server != NULL)
		return t->server;
	t->server = context_new(TLS_server_method());
	SSL_CTX_set_options(t->server, SSL_OP_CIPHER_SERVER_PREFERENCE);
	alpn_serve(t->server);
	/* With no distance to cross, a ticket costs more than it could save. */
	SSL_CTX_set_options(t->server, SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(t->server, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(t->server, 0);
	return t->server;
}

static int on_verify(X509_STORE_CTX *c, void *roots)
{
	const STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(c);

	for (int i = 0; i < sk_X509_num(chain); i++)
		roots_load_issuers(roots, sk_X509_value(chain, i),
				   X509_STORE_CTX_get0_store(c));
	return X509_verify_cert(c) == 1;
}

/* Returning 1 takes the session. */
static int on_session(SSL *ssl, SSL_SESSION *session)
{
	SSL_SESSION **kept = SSL_get_app_data(ssl);

	SSL_SESSION_free(*kept);
	*kept = session;
	return 1;
}

static SSL_CTX *client_context(struct tls *t)
{
	if (t->client != NULL)
		return t->client;
	t->client = context_new(TLS_client_method());
	verify_servers(t->client);
	SSL_CTX_set_cert_verify_callback(t->client, on_verify, t->roots);
	SSL_CTX_set_session_cache_mode(
		t->client, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
	SSL_CTX_sess_set_new_cb(t->client, on_session);
	return t->client;
}

void tls_prepare(struct tls *t)
{
	tls_public_key(t);
	server_context(t);
	client_context(t);
}

SSL *tls_server(struct tls *t, X509 *leaf)
{
	SSL *ssl = SSL_new(server_context(t));

	REQUIRE(ssl != NULL);
	SSL_set_accept_state(ssl);
	if (SSL_use_cert_and_key(ssl, leaf, t->key, NULL, 1) == 1)
		return ssl;
	ERR_clear_error();
	SSL_free(ssl);
	return NULL;
}

SSL *tls_client(struct tls *t, const struct host *name, bool offer_http2,
		SSL_SESSION **session)
{
	struct slice offer =
		offer_http2 ? S(ALPN_HTTP2 ALPN_HTTP1) : S(ALPN_HTTP1);
	SSL *ssl = verify_connection(client_context(t), name);

	REQUIRE(SSL_set_alpn_protos(ssl, offer.ptr, (unsigned)offer.len) == 0);
	SSL_set_app_data(ssl, session);
	if (*session != NULL)
		SSL_set_session(ssl, *session);
	return ssl;
}

bool tls_lacked_root(const SSL *ssl)
{
	switch (SSL_get_verify_result(ssl)) {
	case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
	case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
	case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
	case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
		return true;
	default:
		return false;
	}
}
