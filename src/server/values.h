/* The forms that values have in the API. For any thread. */
#pragma once

#include <jansson.h>

#include "base/arena.h"
#include "base/buf.h"

#define ID_SIZE 48

/* The prefix, such as "sbx_", and a new UUID of version 7. */
void id_new(const char *prefix, char out[static ID_SIZE]);
bool id_is(const char *prefix, struct slice id);

/* SHA-256, in hexadecimal. */
const char *hash_text(struct arena *a, struct slice bytes);

int64_t now_ms(void);

/* For AUTO(). */
void json_freep(json_t **value);

/* New values. Each is null for 0 or NULL. */
json_t *json_time(int64_t ms);
json_t *json_count(int64_t n);
json_t *json_stored(const char *json_text);
/* A string from any bytes: what is not UTF-8 becomes U+FFFD. */
json_t *json_text(const char *text);
json_t *json_bytes(struct slice bytes);

/* A string's bytes; empty for anything else. */
struct slice json_slice(const json_t *string);
/* Compact text. The second gives NULL for NULL. */
void json_put(struct buf *out, const json_t *value);
const char *json_keep(struct arena *a, const json_t *value);
