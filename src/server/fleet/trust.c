#include "server/fleet/trust.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>

#include "base/mem.h"
#include "crypto/crypto.h"
#include "server/fleet/member.h"
#include "server/log.h"

#define VETTINGS_MAX 1024
#define PROBES 3

static bool take_fingerprint(const X509 *x, char out[static FINGERPRINT_SIZE])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	return x != NULL && X509_digest(x, EVP_sha256(), digest, NULL) &&
	       OPENSSL_buf2hexstr_ex(out, FINGERPRINT_SIZE, NULL, digest,
				     sizeof(digest), '\0');
}

/* A server cannot ask the database from here, and so vets its peer later. */
static int check_peer(X509_STORE_CTX *store, UNUSED void *arg)
{
	const SSL *ssl = X509_STORE_CTX_get_ex_data(
		store, SSL_get_ex_data_X509_STORE_CTX_idx());
	char found[FINGERPRINT_SIZE];

	if (SSL_is_server(ssl) ||
	    (take_fingerprint(X509_STORE_CTX_get0_cert(store), found) &&
	     strcmp(found, SSL_get_app_data(ssl)) == 0))
		return 1;
	X509_STORE_CTX_set_error(store, X509_V_ERR_CERT_UNTRUSTED);
	return 0;
}

/* Nothing of it is checked but its fingerprint. */
static bool certify(X509 *x, EVP_PKEY *key)
{
	X509_NAME *name = X509_get_subject_name(x);

	return ASN1_INTEGER_set(X509_get_serialNumber(x), 1) &&
	       X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_UTF8,
					  (const uint8_t *)"airlock node", -1,
					  -1, 0) &&
	       X509_set_issuer_name(x, name) &&
	       X509_gmtime_adj(X509_getm_notBefore(x), 0) != NULL &&
	       ASN1_TIME_set_string(X509_getm_notAfter(x), "99991231235959Z") &&
	       X509_set_pubkey(x, key) && X509_sign(x, key, EVP_sha256()) > 0;
}

static bool configure(SSL_CTX *c)
{
	SSL_CTX_set_verify(c, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
			   NULL);
	SSL_CTX_set_cert_verify_callback(c, check_peer, NULL);
	SSL_CTX_set_session_cache_mode(c, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_options(c, SSL_OP_CLEANSE_PLAINTEXT);
	return SSL_CTX_set_min_proto_version(c, TLS1_3_VERSION) &&
	       SSL_CTX_set_num_tickets(c, 0) &&
	       SSL_CTX_set_ciphersuites(c, "TLS_AES_128_GCM_SHA256");
}

int trust_prepare(struct fleet *f, struct err *e)
{
	char *fingerprint = arena_alloc(&f->arena, 1, FINGERPRINT_SIZE);
	EVP_PKEY *key = EVP_EC_gen("P-256");
	X509 *x = X509_new();

	f->tls = SSL_CTX_new(TLS_method());
	f->self.fingerprint = fingerprint;

	bool ok = key != NULL && x != NULL && f->tls != NULL &&
		  certify(x, key) && take_fingerprint(x, fingerprint) &&
		  configure(f->tls) && SSL_CTX_use_certificate(f->tls, x) &&
		  SSL_CTX_use_PrivateKey(f->tls, key);

	X509_free(x);
	EVP_PKEY_free(key);
	return ok ? 0 : err_crypto(e, "make the node's certificate");
}

SSL *trust_client(const struct fleet *f, const char *fingerprint)
{
	SSL *ssl = SSL_new(f->tls);

	REQUIRE(ssl != NULL && SSL_set_app_data(ssl, fingerprint));
	SSL_set_connect_state(ssl);
	return ssl;
}

void trust_keep_alive(const struct server *s, int fd)
{
	int every_s = (int)MAX(s->fleet->self.lease_ms / 6000, 1);

	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &every_s, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &every_s, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){PROBES}, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

struct vetting {
	struct server *server;
	struct job job;
	char fingerprint[FINGERPRINT_SIZE];
	bool good;
	void (*on_verdict)(void *owner, bool good); /* NULL once cancelled */
	void *owner;
};

static int look_up(struct db *db, void *arg, struct err *e)
{
	AUTO(arena_fini) struct arena a = {0};
	struct vetting *v = arg;
	struct node_row *row = NULL;

	if (node_row_of_fingerprint(db, v->fingerprint, &a, &row, e) < 0)
		return -1;
	v->good = row != NULL;
	return 0;
}

static void run_vetting(struct job *j)
{
	struct vetting *v = CONTAINER_OF(j, struct vetting, job);
	struct err e;

	if (server_transact(v->server, false, look_up, v, &e) == 0 && !v->good)
		server_log("warning", "node_unknown",
			   json_pack("{ss}", "fingerprint", v->fingerprint));
}

static void on_vetted(struct job *j)
{
	struct vetting *v = CONTAINER_OF(j, struct vetting, job);

	v->server->fleet->vettings--;
	if (v->on_verdict != NULL)
		v->on_verdict(v->owner, v->good);
	free(v);
}

struct vetting *trust_vet(struct server *s, const SSL *ssl,
			  void (*on_verdict)(void *owner, bool good),
			  void *owner)
{
	AUTO(freep) struct vetting *v = NEW(struct vetting);

	*v = (struct vetting){s,
			      {run_vetting, on_vetted},
			      .on_verdict = on_verdict,
			      .owner = owner};
	if (s->fleet->vettings >= VETTINGS_MAX ||
	    !take_fingerprint(SSL_get0_peer_certificate(ssl), v->fingerprint))
		return NULL;
	s->fleet->vettings++;
	workers_submit(s->workers, &v->job);
	return TAKE(v);
}

void vetting_cancel(struct vetting *v)
{
	if (v != NULL)
		v->on_verdict = NULL;
}
