/* HMAC-SHA-256 of many messages under one key. */
#pragma once

#include "crypto/secret.h"

#define MAC_LEN 32

struct mac;

/* Takes the key. NULL is harmless to free. */
MUST_CHECK struct mac *mac_new(struct secret *key);
void mac_free(struct mac *m);

/* The first len bytes, at most MAC_LEN. Only exhausted memory could fail it. */
void mac_compute(struct mac *m, struct slice message, uint8_t *out, size_t len);
