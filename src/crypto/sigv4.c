/* Follows "Create a signed AWS API request", in the IAM User Guide. */
#include "crypto/sigv4.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "base/mem.h"
#include "base/text.h"
#include "crypto/mac.h"

#define TIME_LEN (sizeof("20150830T123600Z") - 1)
#define DATE_LEN (sizeof("20150830") - 1)
#define TERMINATOR "aws4_request"
/* What is built here is a small multiple of what the caller already holds. */
#define ANY_LEN (SIZE_MAX / 4)

struct sigv4 {
	struct mac *mac;
	char *key_id, *scope;
	bool is_s3;
	char time[TIME_LEN + 1];
	uint8_t signature[SIGV4_HEX_LEN];
};

/* In any case, since that is how a rule's services match. */
bool sigv4_is_s3(struct slice service)
{
	return slice_eq_nocase(service, S("s3")) ||
	       slice_eq_nocase(service, S("s3express")) ||
	       slice_eq_nocase(service, S("s3-outposts")) ||
	       slice_eq_nocase(service, S("s3-object-lambda"));
}

static struct slice hex_of(const uint8_t bytes[static MAC_LEN],
			   uint8_t out[static SIGV4_HEX_LEN])
{
	struct buf text = buf_over(out, SIGV4_HEX_LEN);

	text_hex(&text, slice_of(bytes, MAC_LEN));
	return buf_slice(&text);
}

struct slice sigv4_hash(struct slice data, uint8_t out[static SIGV4_HEX_LEN])
{
	uint8_t digest[SHA256_DIGEST_LENGTH];

	REQUIRE(SHA256(data.ptr, data.len, digest) != NULL);
	return hex_of(digest, out);
}

/* Each part of the scope in turn is signed to give the next key. */
static struct secret *derive_key(struct slice secret, struct slice scope)
{
	AUTO(buf_fini) struct buf key = buf_new_wiped(ANY_LEN);
	uint8_t next[MAC_LEN];

	buf_str(&key, "AWS4");
	buf_put(&key, secret);
	while (scope.len > 0) {
		struct slice part = slice_cut(&scope, '/');

		REQUIRE(HMAC(EVP_sha256(), buf_slice(&key).ptr,
			     (int)buf_len(&key), part.ptr, part.len, next,
			     NULL) != NULL);
		buf_clear(&key);
		buf_put(&key, slice_of(next, sizeof(next)));
	}
	explicit_bzero(next, sizeof(next));
	return secret_new(buf_slice(&key));
}

struct sigv4 *sigv4_new(const struct aws_key *key, struct slice region,
			struct slice service, time_t now)
{
	struct sigv4 *s = NEW(struct sigv4);
	struct tm utc;

	REQUIRE(region.len <= SIGV4_NAME_MAX && service.len <= SIGV4_NAME_MAX);
	REQUIRE(gmtime_r(&now, &utc) != NULL &&
		strftime(s->time, sizeof(s->time), "%Y%m%dT%H%M%SZ", &utc) ==
			TIME_LEN);
	s->key_id = slice_dup(key->id);
	s->scope = xasprintf("%.*s/%.*s/%.*s/" TERMINATOR, (int)DATE_LEN,
			     s->time, SLICE_FMT(region), SLICE_FMT(service));
	s->is_s3 = sigv4_is_s3(service);
	s->mac = mac_new(derive_key(key->secret, slice_str(s->scope)));
	return s;
}

void sigv4_free(struct sigv4 *s)
{
	if (s == NULL)
		return;
	mac_free(s->mac);
	free(s->key_id);
	free(s->scope);
	explicit_bzero(s, sizeof(*s));
	free(s);
}

void sigv4_freep(struct sigv4 **s)
{
	sigv4_free(TAKE(*s));
}

struct slice sigv4_time(const struct sigv4 *s)
{
	return slice_of(s->time, TIME_LEN);
}

struct slice sigv4_signature(const struct sigv4 *s)
{
	return slice_of(s->signature, sizeof(s->signature));
}

/* The canonical request. */

static void put_encoded(struct buf *out, struct slice s, struct slice kept)
{
	for (size_t i = 0; i < s.len; i++)
		if (ascii_is_alnum(s.ptr[i]) || slice_has(kept, s.ptr[i]))
			buf_u8(out, s.ptr[i]);
		else
			buf_printf(out, "%%%02X", s.ptr[i]);
}

/* Without empty segments and dot segments. */
static void put_normal_path(struct buf *out, struct slice path)
{
	AUTO(freep) struct slice *kept = xcalloc(path.len + 1, sizeof(*kept));
	size_t count = 0;

	for (struct slice rest = path; rest.len > 0;) {
		struct slice segment = slice_cut(&rest, '/');

		if (slice_eq(segment, S("..")))
			count -= count > 0;
		else if (segment.len > 0 && !slice_eq(segment, S(".")))
			kept[count++] = segment;
	}
	for (size_t i = 0; i < count; i++) {
		buf_u8(out, '/');
		buf_put(out, kept[i]);
	}
	if (count == 0 || slice_ends(path, S("/")))
		buf_u8(out, '/');
}

/* S3 encodes a path once; the others encode again what was sent encoded. */
static void put_path(struct buf *out, struct slice path, bool is_s3)
{
	AUTO(buf_fini) struct buf plain = buf_new(ANY_LEN);

	if (is_s3)
		text_unpercent(&plain, path);
	else
		put_normal_path(&plain, path);
	put_encoded(out, buf_slice(&plain), S("-._~/"));
}

/* A parameter or a field. */
struct entry {
	struct slice name, value;
	size_t place; /* orders the values of one field; 0 for a parameter */
};

static int compare_slices(struct slice a, struct slice b)
{
	size_t common = MIN(a.len, b.len);
	int order = common > 0 ? memcmp(a.ptr, b.ptr, common) : 0;

	return order != 0 ? order : (a.len > b.len) - (a.len < b.len);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;
	int order = compare_slices(a->name, b->name);

	if (order == 0)
		order = (a->place > b->place) - (a->place < b->place);
	return order != 0 ? order : compare_slices(a->value, b->value);
}

/* The one spelling of a query's name or value, in which + is a space. */
static struct slice respell(struct slice s, struct arena *arena)
{
	AUTO(buf_fini) struct buf plain = buf_new(ANY_LEN);
	AUTO(buf_fini) struct buf encoded = buf_new(ANY_LEN);

	for (size_t plus; (plus = slice_find(s, '+')) < s.len;) {
		text_unpercent(&plain, slice_head(s, plus));
		buf_u8(&plain, ' ');
		s = slice_skip(s, plus + 1);
	}
	text_unpercent(&plain, s);
	put_encoded(&encoded, buf_slice(&plain), S("-._~"));
	return arena_copy(arena, buf_slice(&encoded));
}

static void put_query(struct buf *out, struct slice query, struct arena *arena)
{
	struct entry *all = arena_alloc(arena, query.len / 2 + 1, sizeof(*all));
	size_t count = 0;

	while (query.len > 0) {
		struct slice pair = slice_cut(&query, '&');

		if (pair.len == 0)
			continue;
		all[count].name = respell(slice_cut(&pair, '='), arena);
		all[count++].value = respell(pair, arena);
	}
	qsort(all, count, sizeof(*all), compare_entries);
	for (size_t i = 0; i < count; i++) {
		buf_str(out, i > 0 ? "&" : "");
		buf_put(out, all[i].name);
		buf_u8(out, '=');
		buf_put(out, all[i].value);
	}
}

static struct slice lower_case(struct slice s, struct arena *arena)
{
	uint8_t *lower = arena_alloc(arena, s.len, 1);

	for (size_t i = 0; i < s.len; i++)
		lower[i] = ascii_lower(s.ptr[i]);
	return slice_of(lower, s.len);
}

/* Each run of blanks becomes one space. */
static void put_value(struct buf *out, struct slice value)
{
	bool after_blank = false;

	for (size_t i = 0; i < value.len; i++) {
		bool blank = value.ptr[i] == ' ' || value.ptr[i] == '\t';

		if (!blank || !after_blank)
			buf_u8(out, blank ? ' ' : value.ptr[i]);
		after_blank = blank;
	}
}

static void put_fields(struct buf *out, struct buf *names,
		       const struct sigv4_request *req, struct arena *arena)
{
	struct entry *all = arena_alloc(arena, req->nfields, sizeof(*all));

	for (size_t i = 0; i < req->nfields; i++)
		all[i] = (struct entry){lower_case(req->fields[i].name, arena),
					slice_trim(req->fields[i].value), i};
	qsort(all, req->nfields, sizeof(*all), compare_entries);
	for (size_t i = 0; i < req->nfields; i++) {
		if (i > 0 && slice_eq(all[i].name, all[i - 1].name)) {
			buf_u8(out, ',');
		} else {
			buf_str(names, i > 0 ? ";" : "");
			buf_put(names, all[i].name);
			buf_u8(out, '\n');
			buf_put(out, all[i].name);
			buf_u8(out, ':');
		}
		put_value(out, all[i].value);
	}
}

/* Signatures. */

/* `between` is the lines that come before the hash of `data`. */
static void sign(struct sigv4 *s, const char *algorithm, struct slice between,
		 struct slice data)
{
	AUTO(buf_fini) struct buf text = buf_new_wiped(ANY_LEN);
	uint8_t hash[SIGV4_HEX_LEN], mac[MAC_LEN];

	buf_printf(&text, "%s\n%s\n%s\n", algorithm, s->time, s->scope);
	buf_put(&text, between);
	buf_put(&text, sigv4_hash(data, hash));
	mac_compute(s->mac, buf_slice(&text), mac, sizeof(mac));
	hex_of(mac, s->signature);
}

void sigv4_sign(struct sigv4 *s, const struct sigv4_request *req,
		struct buf *authorization)
{
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(buf_fini) struct buf canonical = buf_new_wiped(ANY_LEN);
	AUTO(buf_fini) struct buf names = buf_new(ANY_LEN);
	struct slice query = req->target, path = slice_cut(&query, '?');

	buf_put(&canonical, req->method);
	buf_u8(&canonical, '\n');
	put_path(&canonical, path, s->is_s3);
	buf_u8(&canonical, '\n');
	put_query(&canonical, query, &arena);
	put_fields(&canonical, &names, req, &arena);
	buf_printf(&canonical, "\n\n%.*s\n%.*s", SLICE_FMT(buf_slice(&names)),
		   SLICE_FMT(req->payload));
	sign(s, SIGV4_ALGORITHM, S(""), buf_slice(&canonical));
	buf_printf(authorization,
		   SIGV4_ALGORITHM
		   " Credential=%s/%s, SignedHeaders=%.*s, Signature=%.*s",
		   s->key_id, s->scope, SLICE_FMT(buf_slice(&names)),
		   SLICE_FMT(sigv4_signature(s)));
}

void sigv4_sign_chunk(struct sigv4 *s, struct slice data)
{
	uint8_t room[2 * (SIGV4_HEX_LEN + 1)], hash[SIGV4_HEX_LEN];
	struct buf between = buf_over(room, sizeof(room));

	buf_put(&between, sigv4_signature(s));
	buf_u8(&between, '\n');
	buf_put(&between, sigv4_hash(S(""), hash));
	buf_u8(&between, '\n');
	sign(s, SIGV4_ALGORITHM "-PAYLOAD", buf_slice(&between), data);
}

void sigv4_sign_trailers(struct sigv4 *s, struct slice lines)
{
	uint8_t room[SIGV4_HEX_LEN + 1];
	struct buf between = buf_over(room, sizeof(room));

	buf_put(&between, sigv4_signature(s));
	buf_u8(&between, '\n');
	sign(s, SIGV4_ALGORITHM "-TRAILER", buf_slice(&between), lines);
}
