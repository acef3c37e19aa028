/* Making keys, and knowing a caller by one. */
#include "server/admin/key.h"

#include <openssl/sha.h>

#include "base/text.h"
#include "crypto/crypto.h"
#include "server/call.h"
#include "store/admin.h"

#define REMEDY                                                                 \
	"on the server's machine, run `airlock key create NAME`, and send "    \
	"what it prints as `Authorization: Bearer KEY`, or set E2B_API_KEY"

static void spell(const char *prefix, struct slice bytes, char *out,
		  size_t size)
{
	struct buf text = buf_over(out, size);

	buf_str(&text, prefix);
	text_hex(&text, bytes);
	buf_u8(&text, '\0');
	REQUIRE(!text.bad);
}

void key_new(char key[static KEY_SIZE], char id[static KEY_ID_SIZE])
{
	uint8_t secret[KEY_BYTES], number[6];

	crypto_random(secret, sizeof(secret));
	crypto_random(number, sizeof(number));
	spell(KEY_PREFIX, slice_of(secret, sizeof(secret)), key, KEY_SIZE);
	spell("key_", slice_of(number, sizeof(number)), id, KEY_ID_SIZE);
	explicit_bzero(secret, sizeof(secret));
}

void key_hash(struct slice key, char out[static KEY_HASH_SIZE])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	REQUIRE(SHA256(key.ptr, key.len, digest) != NULL);
	spell("sha256:", slice_of(digest, sizeof(digest)), out, KEY_HASH_SIZE);
}

int principal_authenticate(struct call *c)
{
	struct key_row *key = NULL;
	char hash[KEY_HASH_SIZE];

	if (c->bearer.len == 0 &&
	    http_next(&c->head, S("authorization"), NULL) != NULL)
		return call_fail(
			c, API_UNAUTHORIZED,
			"Authorization must be the word Bearer, a space, and a key from `airlock key create NAME`");
	if (c->bearer.len == 0)
		return call_fail(c, API_UNAUTHORIZED,
				 "this needs an API key: " REMEDY);
	key_hash(c->bearer, hash);
	if (key_row_by_hash(c->db, hash, &c->arena, &key, &c->error) < 0)
		return call_failed(c);
	if (key == NULL)
		return call_fail(c, API_UNAUTHORIZED,
				 "this server has no such API key: " REMEDY);
	if (key->revoked_at != 0)
		return call_fail(c, API_UNAUTHORIZED,
				 "this API key was revoked: " REMEDY);
	c->principal = (struct principal){key->tenant, key->id, &key->terms};
	return 0;
}
