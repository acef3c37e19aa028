#include "crypto/scram.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/text.h"

struct challenge {
	struct slice nonce;
	struct buf salt;
	uint64_t iterations;
};

static void hmac(struct slice key, struct slice text,
		 uint8_t out[static SCRAM_KEY_LEN])
{
	REQUIRE(HMAC(EVP_sha256(), key.ptr, (int)key.len, text.ptr, text.len,
		     out, NULL) != NULL);
}

static struct slice key_of(const uint8_t key[static SCRAM_KEY_LEN])
{
	return slice_of(key, SCRAM_KEY_LEN);
}

void scram_begin(struct scram *s, const struct scram_start *start,
		 struct buf *out)
{
	bool bound = start->binding == SCRAM_BOUND;

	*s = (struct scram){
		.channel = buf_new(KIB),
		.said = buf_new(4 * SCRAM_MESSAGE_MAX),
		.nonce_len = start->nonce.len,
	};
	buf_u8(&s->channel, (uint8_t)start->binding);
	buf_str(&s->channel, bound ? "=tls-server-end-point,," : ",,");
	buf_printf(&s->said, "n=%.*s,r=%.*s", SLICE_FMT(start->user),
		   SLICE_FMT(start->nonce));
	buf_put(out, buf_slice(&s->channel));
	buf_put(out, buf_slice(&s->said));
	if (bound)
		buf_put(&s->channel, start->end_point);
	REQUIRE(!s->channel.bad && !s->said.bad);
}

void scram_fini(struct scram *s)
{
	buf_fini(&s->channel);
	buf_fini(&s->said);
	explicit_bzero(s, sizeof(*s));
}

/* The value of the next attribute; empty if that has another name. */
static struct slice take_attribute(struct slice *rest, const char *opening)
{
	struct slice text = slice_cut(rest, ',');

	return slice_starts(text, slice_str(opening))
		       ? slice_skip(text, strlen(opening))
		       : S("");
}

static bool is_printable(struct slice s)
{
	for (size_t i = 0; i < s.len; i++)
		if (s.ptr[i] <= ' ' || s.ptr[i] > '~')
			return false;
	return true;
}

/* Extensions that may be ignored come last; one that may not comes first. */
static int read_challenge(const struct scram *s, struct slice text,
			  struct challenge *out, struct err *e)
{
	struct slice said = buf_slice(&s->said);
	struct slice ours = slice_skip(said, said.len - s->nonce_len);
	bool fits = text.len <= SCRAM_MESSAGE_MAX;

	out->nonce = take_attribute(&text, "r=");
	if (!fits || !is_printable(out->nonce) ||
	    !text_unbase64(&out->salt, take_attribute(&text, "s=")) ||
	    buf_len(&out->salt) == 0 ||
	    !slice_to_u64(take_attribute(&text, "i="), UINT32_MAX,
			  &out->iterations))
		return err_set(e, ERR_INVALID,
			       "the server's SCRAM challenge is malformed");
	if (out->nonce.len <= ours.len || !slice_starts(out->nonce, ours))
		return err_set(e, ERR_INVALID,
			       "the server's SCRAM nonce does not extend ours");
	if (out->iterations < SCRAM_ITERATIONS_MIN ||
	    out->iterations > SCRAM_ITERATIONS_MAX)
		return err_set(e, ERR_LIMIT,
			       "the server asks for %" PRIu64
			       " SCRAM iterations, and not from %d to %d",
			       out->iterations, SCRAM_ITERATIONS_MIN,
			       SCRAM_ITERATIONS_MAX);
	return 0;
}

static void stretch(struct slice password, const struct challenge *c,
		    struct scram_memo *memo)
{
	struct slice salt = buf_slice(&c->salt);
	uint8_t tag[SCRAM_KEY_LEN];

	hmac(password, salt, tag);
	if (memo->iterations != c->iterations ||
	    CRYPTO_memcmp(tag, memo->tag, sizeof(tag)) != 0)
		REQUIRE(PKCS5_PBKDF2_HMAC(
			(const char *)password.ptr, (int)password.len, salt.ptr,
			(int)salt.len, (int)c->iterations, EVP_sha256(),
			SCRAM_KEY_LEN, memo->salted));
	memo->iterations = c->iterations;
	memcpy(memo->tag, tag, sizeof(tag));
	explicit_bzero(tag, sizeof(tag));
}

/* RFC 5802, 3. */
static void sign(struct scram *s, struct slice salted, struct buf *out)
{
	struct {
		uint8_t client[SCRAM_KEY_LEN], stored[SCRAM_KEY_LEN];
		uint8_t server[SCRAM_KEY_LEN], proof[SCRAM_KEY_LEN];
	} k;

	hmac(salted, S("Client Key"), k.client);
	hmac(salted, S("Server Key"), k.server);
	REQUIRE(EVP_Digest(k.client, sizeof(k.client), k.stored, NULL,
			   EVP_sha256(), NULL));
	hmac(key_of(k.stored), buf_slice(&s->said), k.proof);
	hmac(key_of(k.server), buf_slice(&s->said), s->signature);
	for (size_t i = 0; i < SCRAM_KEY_LEN; i++)
		k.proof[i] ^= k.client[i];
	text_base64(out, key_of(k.proof));
	explicit_bzero(&k, sizeof(k));
}

int scram_prove(struct scram *s, struct slice challenge, struct slice password,
		struct scram_memo *memo, struct buf *out, struct err *e)
{
	uint8_t salt[SCRAM_MESSAGE_MAX];
	struct challenge c = {.salt = buf_over(salt, sizeof(salt))};

	REQUIRE(!s->proved);
	if (read_challenge(s, challenge, &c, e) < 0)
		return -1;
	buf_u8(&s->said, ',');
	buf_put(&s->said, challenge);
	buf_u8(&s->said, ',');

	size_t answer_at = buf_len(&s->said);

	buf_str(&s->said, "c=");
	text_base64(&s->said, buf_slice(&s->channel));
	buf_str(&s->said, ",r=");
	buf_put(&s->said, c.nonce);
	REQUIRE(!s->said.bad);
	buf_put(out, slice_skip(buf_slice(&s->said), answer_at));
	buf_str(out, ",p=");
	stretch(password, &c, memo);
	sign(s, key_of(memo->salted), out);
	s->proved = true;
	return 0;
}

int scram_verify(const struct scram *s, struct slice outcome, struct err *e)
{
	uint8_t room[2 * SCRAM_KEY_LEN];
	struct buf given = buf_over(room, sizeof(room));

	if (!s->proved ||
	    !text_unbase64(&given, take_attribute(&outcome, "v=")) ||
	    buf_len(&given) != SCRAM_KEY_LEN ||
	    CRYPTO_memcmp(room, s->signature, SCRAM_KEY_LEN) != 0)
		return err_set(
			e, ERR_DENIED,
			"the server did not prove that it knows the password");
	return 0;
}
