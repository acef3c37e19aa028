/* A GitHub App's installation token, for a JWT (RFC 7519) that its key signs.
 */
#include <inttypes.h>
#include <openssl/pem.h>

#include "base/json_scan.h"
#include "base/text.h"
#include "provider/service.h"

/* GitHub refuses one from its future, or good for more than ten minutes. */
#define JWT_BACKDATED_S 60
#define JWT_LIFETIME_S 300
#define JWT_MAX (4 * SOURCE_MAX)
#define KEY_BITS_MIN 2048 /* RFC 7518, 3.3 */
#define KEY_BITS_MAX 8192

static const struct refusal refusals[] = {
	{NULL, 401, ERR_DENIED,
	 "check app_id, private_key and this machine's clock"},
	{NULL, 403, ERR_DENIED,
	 "the installation is suspended, or has met a rate limit"},
	{NULL, 404, ERR_NOT_FOUND, "the app has no such installation_id"},
	{NULL, 422, ERR_DENIED,
	 "the installation lacks some of the repositories or permissions; a repository is named without its owner"},
	{0},
};

static void keyp(EVP_PKEY **key)
{
	EVP_PKEY_free(*key);
}

static EVP_PKEY *read_key(struct slice pem)
{
	BIO *in = BIO_new_mem_buf(pem.ptr, (int)pem.len);
	/* With a passphrase given, it asks for none. */
	EVP_PKEY *key = PEM_read_bio_PrivateKey(in, NULL, NULL, (char[]){""});

	BIO_free(in);
	return key;
}

/* RFC 7515, appendix C. */
static void put_base64url(struct buf *out, struct slice s)
{
	AUTO(buf_fini) struct buf usual = buf_new_wiped(JWT_MAX);

	text_base64(&usual, s);
	for (struct reader r = rd_new(buf_slice(&usual)); rd_more(&r);) {
		uint8_t c = rd_u8(&r);

		if (c != '=')
			buf_u8(out, c == '+' ? '-' : c == '/' ? '_' : c);
	}
}

static int append_signature(struct buf *jwt, struct slice pem, struct err *e)
{
	AUTO(keyp) EVP_PKEY *key = read_key(pem);
	uint8_t signature[KEY_BITS_MAX / 8];
	size_t len = sizeof(signature);

	if (key == NULL || !EVP_PKEY_is_a(key, "RSA") ||
	    EVP_PKEY_get_bits(key) < KEY_BITS_MIN ||
	    EVP_PKEY_get_bits(key) > KEY_BITS_MAX)
		return err_set(
			e, ERR_INVALID,
			"private_key is not an RSA key of %d to %d bits, in PEM and with no passphrase",
			KEY_BITS_MIN, KEY_BITS_MAX);

	EVP_MD_CTX *c = EVP_MD_CTX_new();
	bool ok = c != NULL &&
		  EVP_DigestSignInit_ex(c, NULL, "SHA256", NULL, NULL, key,
					NULL) > 0 &&
		  EVP_DigestSign(c, signature, &len, buf_slice(jwt).ptr,
				 buf_len(jwt)) > 0;
	EVP_MD_CTX_free(c);
	if (!ok)
		return err_set(e, ERR_INVALID, "private_key cannot sign");
	buf_u8(jwt, '.');
	put_base64url(jwt, slice_of(signature, len));
	explicit_bzero(signature, len);
	return 0;
}

static int write_jwt(const struct job *j, struct buf *jwt, struct err *e)
{
	AUTO(buf_fini) struct buf claims = buf_new(KIB);
	struct slice app = j->source.parts[SOURCE_APP_ID];
	uint64_t now = j->began_ms / 1000, number;

	buf_printf(&claims, "{\"iat\":%" PRIu64 ",\"exp\":%" PRIu64 ",\"iss\":",
		   now - JWT_BACKDATED_S, now + JWT_LIFETIME_S);
	/* An app's id is a number, and its client id a string. */
	if (slice_to_u64(app, UINT32_MAX, &number))
		buf_decimal(&claims, number);
	else
		text_json(&claims, app);
	buf_u8(&claims, '}');
	if (claims.bad)
		return err_set(e, ERR_INVALID, "app_id is too long");
	put_base64url(jwt, S("{\"alg\":\"RS256\",\"typ\":\"JWT\"}"));
	buf_u8(jwt, '.');
	put_base64url(jwt, buf_slice(&claims));
	return append_signature(jwt, j->source.parts[SOURCE_PRIVATE_KEY], e);
}

static void put_member(struct buf *object, const char *name, struct slice json)
{
	if (json.len > 0)
		buf_printf(object, "%s\"%s\":%.*s",
			   buf_len(object) > 1 ? "," : "", name,
			   SLICE_FMT(json));
}

static int write_request(const struct job *j, struct service_request *out,
			 struct err *e)
{
	AUTO(buf_fini) struct buf jwt = buf_new_wiped(JWT_MAX);
	AUTO(buf_fini) struct buf target = buf_new(URL_MAX + SOURCE_MAX);
	struct http_msg *head = &out->head;
	const struct slice *parts = j->source.parts;
	struct slice base = service_aim(j, out, S("POST")).path;

	if (write_jwt(j, &jwt, e) < 0)
		return -1;
	base.len -= slice_ends(base, S("/"));
	buf_printf(&target, "%.*s/app/installations/%.*s/access_tokens",
		   SLICE_FMT(base), SLICE_FMT(parts[SOURCE_INSTALLATION_ID]));
	head->target = arena_copy(&head->arena, buf_slice(&target));
	http_add(head, S("Authorization"),
		 arena_join(&head->arena, S("Bearer "), buf_slice(&jwt)));
	http_add(head, S("Accept"), S("application/vnd.github+json"));
	http_add(head, S("Content-Type"), S("application/json"));
	buf_u8(&out->body, '{');
	put_member(&out->body, "repositories", parts[SOURCE_REPOSITORIES]);
	put_member(&out->body, "permissions", parts[SOURCE_PERMISSIONS]);
	buf_u8(&out->body, '}');
	return 0;
}

static int read_answer(struct job *j, uint16_t status, struct slice json,
		       struct err *e)
{
	struct slice token = jscan_get(json, "token");

	if (status / 100 != 2)
		return service_refused(refusals, status, S(""), e);
	if (!jscan_is_string(token))
		return err_set(e, ERR_INVALID, "the answer has no token");
	if (job_take_json(j, token, e) < 0)
		return -1;
	return job_take_expiry(j, jscan_get(json, "expires_at"), "expires_at",
			       e);
}

const struct service github_service = {write_request, read_answer};
