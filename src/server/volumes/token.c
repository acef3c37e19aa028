#include "server/volumes/token.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include "base/mem.h"
#include "crypto/crypto.h"

#define SALT_BYTES 32
#define NO_KEY "open" /* in place of a key's id, under --no-auth */

const char *volume_salt_new(struct arena *a)
{
	uint8_t random[SALT_BYTES];

	crypto_random(random, sizeof(random));
	return hash_text(a, slice_of(random, sizeof(random)));
}

/* KEY-ID.MAC. *out is NULL if the volume's tenant has no such key. */
static int derive(struct call *c, const struct volume_row *volume,
		  const char *key_id, const char **out)
{
	const char *key_hash = NO_KEY;
	uint8_t mac[EVP_MAX_MD_SIZE];
	unsigned len = 0;

	*out = NULL;
	if (!(c->server->open_to_all && strcmp(key_id, NO_KEY) == 0) &&
	    volume_key_hash(c->db, volume->tenant, key_id, &c->arena, &key_hash,
			    &c->error) < 0)
		return -1;
	if (key_hash == NULL)
		return 0;
	REQUIRE(HMAC(EVP_sha256(), volume->salt, (int)strlen(volume->salt),
		     (const uint8_t *)key_hash, strlen(key_hash), mac,
		     &len) != NULL);

	AUTO(freep)
	char *token = xasprintf("%s.%s", key_id,
				hash_text(&c->arena, slice_of(mac, len)));
	*out = arena_str(&c->arena, slice_str(token));
	return 0;
}

int volume_token_make(struct call *c, const struct volume_row *volume,
		      const char **out)
{
	const char *key_id = c->principal.key_id;

	if (derive(c, volume, key_id != NULL ? key_id : NO_KEY, out) < 0)
		return -1;
	return *out != NULL ? 0
			    : call_fail(c, API_UNAUTHORIZED,
					"this API key was revoked");
}

int volume_token_check(struct call *c, const char *id, struct volume_row **out)
{
	struct slice rest = c->bearer;
	const char *key_id = arena_str(&c->arena, slice_cut(&rest, '.'));
	const char *right = NULL;

	if (volume_row_get(c->db, id, &c->arena, out, &c->error) < 0 ||
	    (*out != NULL && derive(c, *out, key_id, &right) < 0))
		return -1;
	if (right == NULL || strlen(right) != c->bearer.len ||
	    CRYPTO_memcmp(right, c->bearer.ptr, c->bearer.len) != 0)
		return call_fail(
			c, API_UNAUTHORIZED,
			"this needs the token of a volume that exists, from an API key that has not been revoked");
	c->principal.tenant = (*out)->tenant;
	return 0;
}
