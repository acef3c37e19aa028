#include "server/e2b/access.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>

#include "base/text.h"
#include "server/e2b/view.h"
#include "server/sandboxes.h"

#define ID_PREFIX "sbx_"
/* A stranger can have it hashed once for each sandbox. */
#define SIGNED_QUERY_MAX (8 * KIB)

const char *e2b_id(struct call *c, const char *sandbox_id)
{
	char *id = arena_alloc(&c->arena, 1, E2B_ID_LEN + 1);
	struct buf out = buf_over(id, E2B_ID_LEN);
	struct slice rest =
		slice_skip(slice_str(sandbox_id), strlen(ID_PREFIX));

	while (rest.len > 0)
		buf_put(&out, slice_cut(&rest, '-'));
	return id;
}

bool e2b_id_read(struct slice id, char out[static ID_SIZE])
{
	static const size_t groups[] = {8, 4, 4, 4, 12};
	struct buf text = buf_over(out, ID_SIZE);

	if (id.len != E2B_ID_LEN)
		return false;
	buf_str(&text, ID_PREFIX);
	for (size_t i = 0; i < ARRAY_LEN(groups); i++) {
		buf_put(&text, slice_head(id, groups[i]));
		id = slice_skip(id, groups[i]);
		buf_u8(&text, id.len > 0 ? '-' : '\0');
	}
	return id_is(ID_PREFIX, slice_str(out));
}

static bool read_port(struct slice text, uint16_t *out)
{
	uint64_t port = 0;

	if (!slice_to_u64(text, UINT16_MAX, &port) || port == 0)
		return false;
	*out = (uint16_t)port;
	return true;
}

/* PORT-ID.DOMAIN */
static bool read_name(struct slice name, struct aim *out)
{
	struct slice id = slice_cut(&name, '.');
	char ignored[ID_SIZE];
	uint16_t port = 0;

	if (!read_port(slice_cut(&id, '-'), &port) || !e2b_id_read(id, ignored))
		return false;
	*out = (struct aim){id, port, .domain = name};
	return true;
}

/* A URL with that name before an "@" makes clients send it as a Basic user. */
static bool read_user_name(struct call *c)
{
	struct slice value = http_value(&c->head, S("authorization"));
	AUTO(buf_fini) struct buf plain = buf_new(value.len);

	if (!slice_eq_nocase(slice_cut(&value, ' '), S("Basic")) ||
	    !text_unbase64(&plain, value) ||
	    !read_name(arena_copy(&c->arena, buf_slice(&plain)), &c->aim))
		return false;
	c->aim.credentials = http_value(&c->head, S("authorization"));
	http_remove(&c->head, S("authorization"));
	return true;
}

enum route_set e2b_aim(struct call *c)
{
	struct aim *aim = &c->aim;

	if (read_name(call_authority(c), aim)) {
		aim->by_host = true;
	} else if (!read_user_name(c)) {
		aim->id = http_value(&c->head, S("e2b-sandbox-id"));
		/* The SDKs name envd on calls to the API too. */
		if (aim->id.len == 0 ||
		    !read_port(http_value(&c->head, S("e2b-sandbox-port")),
			       &aim->port) ||
		    aim->port == E2B_ENVD_PORT)
			return ROUTES_OF_SERVER;
	}
	return aim->port == E2B_ENVD_PORT ? ROUTES_OF_ENVD : ROUTES_OF_PORTS;
}

static bool is_secret(struct slice offered, struct slice secret)
{
	return offered.len == secret.len &&
	       CRYPTO_memcmp(offered.ptr, secret.ptr, secret.len) == 0;
}

bool e2b_has_token(const struct call *c)
{
	return is_secret(http_value(&c->head, S("x-access-token")),
			 slice_str(c->e2b->token));
}

/* What a URL's query says of itself. */
struct signature {
	const char *path, *operation, *user, *expiry; /* the last may be NULL */
	struct slice text;
};

static bool read_signature(struct call *c, struct signature *out)
{
	const char *text = call_query(c, "signature");

	if (c->route->signed_for == NULL || text == NULL ||
	    c->query.len > SIGNED_QUERY_MAX)
		return false;
	/* Base64's "+" may have been sent as it is. */
	char *copy = arena_str(&c->arena, slice_str(text));
	for (char *p = copy; (p = strchr(p, ' ')) != NULL;)
		*p = '+';
	*out = (struct signature){call_query(c, "path"), c->route->signed_for,
				  call_query(c, "username"),
				  call_query(c, "signature_expiration"),
				  slice_str(copy)};
	return true;
}

static bool is_signed_by(const struct signature *s, const char *token)
{
	AUTO(buf_fini) struct buf text = buf_new(2 * SIGNED_QUERY_MAX);
	uint8_t digest[SHA256_DIGEST_LENGTH];

	text.wipe = true;
	buf_printf(&text, "%.*s:%s:%.*s:%s", SLICE_FMT(slice_str(s->path)),
		   s->operation, SLICE_FMT(slice_str(s->user)), token);
	if (s->expiry != NULL)
		buf_printf(&text, ":%s", s->expiry);
	REQUIRE(!text.bad &&
		SHA256(buf_slice(&text).ptr, buf_len(&text), digest) != NULL);
	buf_clear(&text);
	buf_str(&text, "v1_");
	text_base64(&text, slice_of(digest, sizeof(digest)));

	struct slice padded = buf_slice(&text);
	return is_secret(s->text, slice_cut(&padded, '='));
}

static int check_signature(struct call *c, const struct signature *s)
{
	uint64_t expiry = 0;

	if (c->e2b == NULL || !is_signed_by(s, c->e2b->token))
		return call_fail(c, API_UNAUTHORIZED, "invalid signature");
	if (s->expiry != NULL &&
	    (!slice_to_u64(slice_str(s->expiry), INT64_MAX, &expiry) ||
	     (int64_t)expiry < now_ms() / 1000))
		return call_fail(c, API_UNAUTHORIZED,
				 "signature is already expired");
	return 0;
}

static int find_signer(struct call *c, const struct signature *s)
{
	struct e2b_row *row = NULL;

	if (e2b_row_tokens(c->db, &c->arena, &row, &c->error) < 0)
		return -1;
	while (row != NULL && !is_signed_by(s, row->token))
		row = row->next;
	if (row == NULL)
		return check_signature(c, s);
	return e2b_row_get(c->db, row->sandbox_id, &c->arena, &c->e2b,
			   &c->error);
}

/* Leaves c->e2b NULL if there is none. */
static int find_aimed_at(struct call *c)
{
	struct slice token = http_value(&c->head, S("x-access-token"));
	struct signature signature;
	char id[ID_SIZE];

	c->e2b = NULL;
	if (c->aim.id.len > 0)
		return e2b_id_read(c->aim.id, id)
			       ? e2b_row_get(c->db, id, &c->arena, &c->e2b,
					     &c->error)
			       : 0;
	if (token.len > 0)
		return e2b_row_by_token(c->db, hash_text(&c->arena, token),
					&c->arena, &c->e2b, &c->error);
	if (read_signature(c, &signature))
		return find_signer(c, &signature);
	return call_fail(
		c, API_UNAUTHORIZED,
		"this needs a sandbox's access token, as X-Access-Token");
}

static int check_envd(struct call *c)
{
	struct signature signature;

	if (c->route->needs_no_token || e2b_has_token(c))
		return 0;
	if (read_signature(c, &signature))
		return check_signature(c, &signature);
	return call_fail(c, API_UNAUTHORIZED,
			 "this needs the sandbox's access token");
}

/* Newer SDKs send no token to these, which run no code. */
static bool is_about_contexts(struct slice path)
{
	return slice_eq(path, S("/health")) || slice_eq(path, S("/contexts")) ||
	       (slice_starts(path, S("/contexts/")) && !slice_has(path, '.') &&
		!slice_has(path, '%'));
}

static int check_port(struct call *c)
{
	const char *traffic = c->e2b->traffic_token;

	if (e2b_has_token(c))
		return 0;
	if (c->aim.port == E2B_INTERPRETER_PORT && !is_about_contexts(c->path))
		return call_fail(c, API_UNAUTHORIZED,
				 "this needs the sandbox's access token");
	if (traffic == NULL)
		return 0;

	struct slice offered =
		http_value(&c->head, S("e2b-traffic-access-token"));
	if (!is_secret(offered, slice_str(traffic)))
		return call_fail(
			c, API_FORBIDDEN,
			"the sandbox's ports are private: send its traffic access token as E2B-Traffic-Access-Token");
	return 0;
}

int e2b_identify(struct call *c)
{
	struct sandbox_row *row = NULL;

	if (find_aimed_at(c) < 0 ||
	    (c->e2b != NULL && sandbox_row_get(c->db, c->e2b->sandbox_id,
					       &c->arena, &row, &c->error) < 0))
		return -1;
	if (row == NULL)
		return call_fail(c, API_UPSTREAM, "The sandbox was not found");
	if ((c->route->access == ACCESS_PORT ? check_port : check_envd)(c) < 0)
		return -1;
	c->sandbox = row;
	c->principal.tenant = row->tenant;
	return 0;
}

int e2b_find(struct call *c, const char *id)
{
	char ours[ID_SIZE];

	c->e2b = NULL;
	if (e2b_id_read(slice_str(id), ours) &&
	    e2b_row_get(c->db, ours, &c->arena, &c->e2b, &c->error) < 0)
		return -1;
	if (c->e2b == NULL)
		return call_fail(c, API_NOT_FOUND, "there is no such sandbox");
	if (sandboxes_find(c, ours) < 0)
		return -1;
	/* Of one that has failed, there is still a row to delete. */
	if (slice_eq(c->head.method, S("DELETE"))
		    ? c->sandbox->aim >= SANDBOX_DELETING
		    : e2b_state(c->sandbox) == E2B_GONE)
		return call_fail(c, API_NOT_FOUND, "there is no such sandbox");
	return 0;
}
