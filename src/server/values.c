#include "server/values.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <time.h>

#include "base/mem.h"
#include "base/text.h"
#include "crypto/crypto.h"

#define UUID_LEN 36

static bool is_hyphen_place(size_t i)
{
	return i == 8 || i == 13 || i == 18 || i == 23;
}

/* RFC 9562, 5.7, with method 3 of 6.2: ids sort by their time. */
void id_new(const char *prefix, char out[static ID_SIZE])
{
	struct buf text = buf_over(out, ID_SIZE);
	struct timespec now;
	uint8_t bytes[16];

	clock_gettime(CLOCK_REALTIME, &now);
	uint64_t ms =
		(uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
	uint64_t fraction = (uint64_t)now.tv_nsec % 1000000 * 4096 / 1000000;

	crypto_random(bytes, sizeof(bytes));
	for (size_t i = 0; i < 6; i++)
		bytes[i] = (uint8_t)(ms >> (40 - 8 * i));
	bytes[6] = (uint8_t)(0x70 | fraction >> 8);
	bytes[7] = (uint8_t)fraction;
	bytes[8] = 0x80 | (bytes[8] & 0x3f);
	buf_str(&text, prefix);
	for (size_t i = 0; i < sizeof(bytes); i++) {
		if (is_hyphen_place(buf_len(&text) - strlen(prefix)))
			buf_u8(&text, '-');
		text_hex(&text, slice_of(&bytes[i], 1));
	}
	buf_u8(&text, '\0');
	REQUIRE(!text.bad);
}

bool id_is(const char *prefix, struct slice id)
{
	struct slice uuid = slice_skip(id, strlen(prefix));

	if (!slice_starts(id, slice_str(prefix)) || uuid.len != UUID_LEN)
		return false;
	for (size_t i = 0; i < uuid.len; i++)
		if (is_hyphen_place(i) ? uuid.ptr[i] != '-'
				       : text_hex_digit(uuid.ptr[i]) < 0)
			return false;
	return true;
}

const char *hash_text(struct arena *a, struct slice bytes)
{
	uint8_t digest[32];
	char *text = arena_alloc(a, 1, 2 * sizeof(digest) + 1);
	struct buf out = buf_over(text, 2 * sizeof(digest));

	REQUIRE(EVP_Digest(bytes.ptr, bytes.len, digest, NULL, EVP_sha256(),
			   NULL) == 1);
	text_hex(&out, slice_of(digest, sizeof(digest)));
	return text;
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void json_freep(json_t **value)
{
	json_decref(TAKE(*value));
}

json_t *json_time(int64_t ms)
{
	time_t seconds = ms / 1000;
	char text[sizeof("2000-01-01T00:00:00")];
	struct tm parts;

	if (ms <= 0 || gmtime_r(&seconds, &parts) == NULL ||
	    strftime(text, sizeof(text), "%FT%T", &parts) == 0)
		return json_null();
	return json_sprintf("%s.%03dZ", text, (int)(ms % 1000));
}

json_t *json_count(int64_t n)
{
	return n != 0 ? json_integer(n) : json_null();
}

json_t *json_stored(const char *text)
{
	json_t *value =
		text != NULL
			? json_loads(text, JSON_DECODE_ANY | JSON_ALLOW_NUL,
				     NULL)
			: NULL;

	return value != NULL ? value : json_null();
}

json_t *json_text(const char *text)
{
	return text != NULL ? json_bytes(slice_str(text)) : json_null();
}

json_t *json_bytes(struct slice bytes)
{
	json_t *string = json_stringn(
		bytes.len > 0 ? (const char *)bytes.ptr : "", bytes.len);
	/* The longest that a byte becomes is \u00XX. */
	AUTO(buf_fini) struct buf quoted = buf_new(6 * bytes.len + 3);

	if (string != NULL)
		return string;
	text_json(&quoted, bytes);
	buf_u8(&quoted, '\0');
	return json_stored((const char *)buf_slice(&quoted).ptr);
}

struct slice json_slice(const json_t *string)
{
	return slice_of(json_string_value(string), json_string_length(string));
}

static int put_chunk(const char *chunk, size_t len, void *out)
{
	buf_put(out, slice_of(chunk, len));
	return 0;
}

void json_put(struct buf *out, const json_t *value)
{
	if (json_dump_callback(value, put_chunk, out,
			       JSON_COMPACT | JSON_ENCODE_ANY) < 0)
		out->bad = true;
}

const char *json_keep(struct arena *a, const json_t *value)
{
	AUTO(freep)
	char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

	return text != NULL ? arena_str(a, slice_str(text)) : NULL;
}
