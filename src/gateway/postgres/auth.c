#include "gateway/postgres/auth.h"

#include <openssl/err.h>
#include <openssl/x509.h>

#include "base/text.h"
#include "crypto/crypto.h"
#include "gateway/postgres/message.h"

#define MECHANISM "SCRAM-SHA-256"
#define MECHANISM_BOUND "SCRAM-SHA-256-PLUS"
#define NONCE_LEN 18

enum request {
	REQUEST_NONE = 0, /* AuthenticationOk */
	REQUEST_CLEARTEXT = 3,
	REQUEST_MD5 = 5,
	REQUEST_SASL = 10,
	REQUEST_SASL_CONTINUE = 11,
	REQUEST_SASL_FINAL = 12,
};

static int refuse_method(uint32_t request, struct refusal *why)
{
	const char *method = "another way of logging in";

	if (request == REQUEST_NONE)
		method = "no password";
	else if (request == REQUEST_CLEARTEXT)
		method = "the password itself";
	else if (request == REQUEST_MD5)
		method = "an MD5 hash";
	refusal_fill(why, 502,
		     "the server asks for %s, and only " MECHANISM " is used",
		     method);
	refusal_advise(why, "give the user scram-sha-256 in pg_hba.conf, and "
			    "a password that is stored that way");
	return -1;
}

/* RFC 5929, 4.1. Empty for a signature that names no hash. */
static struct slice end_point(X509 *server, uint8_t out[static EVP_MAX_MD_SIZE])
{
	int nid = NID_undef;
	unsigned len = 0;

	if (X509_get_signature_info(server, &nid, NULL, NULL, NULL) != 1)
		nid = NID_undef;
	if (nid == NID_md5 || nid == NID_sha1)
		nid = NID_sha256;

	EVP_MD *hash = EVP_MD_fetch(NULL, OBJ_nid2sn(nid), NULL);

	if (hash == NULL || X509_digest(server, hash, out, &len) != 1)
		len = 0;
	EVP_MD_free(hash);
	ERR_clear_error();
	return slice_of(out, len);
}

static int choose_binding(struct reader *offer, X509 *server,
			  enum scram_binding *out, struct refusal *why)
{
	bool plain = false, bound = false;

	for (struct slice name; (name = pg_take_string(offer)).len > 0;) {
		plain |= slice_eq(name, S(MECHANISM));
		bound |= slice_eq(name, S(MECHANISM_BOUND));
	}
	if (!rd_done(offer) || (!plain && !bound))
		return refuse_method(REQUEST_SASL, why);
	if (bound && server == NULL)
		return refusal_set(why, 502,
				   "the server offers channel binding without "
				   "TLS, so something stands in between");
	if (bound)
		*out = SCRAM_BOUND;
	else
		*out = server != NULL ? SCRAM_NOT_OFFERED : SCRAM_CANNOT_BIND;
	return 0;
}

/* The server takes the user from the start-up packet, so none is named. */
static int begin(struct pg_auth *a, struct reader *offer, X509 *server,
		 struct buf *answer, struct refusal *why)
{
	uint8_t random[NONCE_LEN], text[2 * NONCE_LEN], hash[EVP_MAX_MD_SIZE];
	AUTO(buf_fini) struct buf first = buf_new(SCRAM_MESSAGE_MAX);
	struct buf nonce = buf_over(text, sizeof(text));
	struct scram_start start = {0};

	if (choose_binding(offer, server, &start.binding, why) < 0)
		return -1;

	bool bound = start.binding == SCRAM_BOUND;

	if (bound && (start.end_point = end_point(server, hash)).len == 0)
		return refusal_set(why, 502,
				   "the server offers channel binding, but its "
				   "certificate's signature names no hash");
	crypto_random(random, sizeof(random));
	text_base64(&nonce, slice_of(random, sizeof(random)));
	start.nonce = buf_slice(&nonce);
	scram_begin(&a->scram, &start, &first);
	pg_put_string(answer, bound ? S(MECHANISM_BOUND) : S(MECHANISM));
	buf_str32(answer, buf_slice(&first));
	return 0;
}

int pg_auth_step(struct pg_auth *a, struct slice request, X509 *server,
		 struct slice password, struct buf *out, struct refusal *why)
{
	static const enum request due[] = {
		[PG_AUTH_OFFER] = REQUEST_SASL,
		[PG_AUTH_CHALLENGE] = REQUEST_SASL_CONTINUE,
		[PG_AUTH_OUTCOME] = REQUEST_SASL_FINAL,
		[PG_AUTH_VERDICT] = REQUEST_NONE,
	};
	static struct scram_memo memo;
	AUTO(buf_fini) struct buf answer = buf_new(PG_AUTH_ANSWER_MAX);
	struct reader r = rd_new(request);
	uint32_t code = rd_be32(&r);
	struct err e;

	if (!r.bad && a->awaits == PG_AUTH_OFFER && code != REQUEST_SASL)
		return refuse_method(code, why);
	if (r.bad || a->awaits == PG_AUTH_DONE || code != due[a->awaits])
		return refusal_set(why, 502, "the server broke off SCRAM");
	if (code == REQUEST_SASL && begin(a, &r, server, &answer, why) < 0)
		return -1;
	if ((code == REQUEST_SASL_CONTINUE &&
	     scram_prove(&a->scram, r.rest, password, &memo, &answer, &e) <
		     0) ||
	    (code == REQUEST_SASL_FINAL &&
	     scram_verify(&a->scram, r.rest, &e) < 0)) {
		refusal_of_error(why, &e);
		return -1;
	}
	if (buf_len(&answer) > 0)
		pg_put_message(out, PG_SASL_RESPONSE, buf_slice(&answer));
	REQUIRE(!answer.bad && !out->bad);
	a->awaits++;
	return 0;
}

void pg_auth_fini(struct pg_auth *a)
{
	scram_fini(&a->scram);
}
