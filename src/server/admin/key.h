/*
 * The text of an API key. It is random and long, so one fast hash makes what is
 * stored useless to a reader, and the time of a lookup too.
 */
#pragma once

#include "base/slice.h"

#define KEY_PREFIX "e2b_" /* the form that E2B's clients insist on */
#define KEY_BYTES 32
#define KEY_SIZE (sizeof(KEY_PREFIX) + (size_t)2 * KEY_BYTES)
#define KEY_ID_SIZE (sizeof("key_") + 12)
#define KEY_HASH_SIZE (sizeof("sha256:") + 64)

/* The id is no secret, and says nothing of the key. */
void key_new(char key[static KEY_SIZE], char id[static KEY_ID_SIZE]);
void key_hash(struct slice key, char out[static KEY_HASH_SIZE]);
