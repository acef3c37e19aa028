/* SHA-256 digests as text: "sha256:" and 64 lower-case hexadecimal digits. */
#pragma once

#include "base/slice.h"

#define DIGEST_PREFIX "sha256:"
#define DIGEST_HEX_LEN 64
#define DIGEST_SIZE (sizeof(DIGEST_PREFIX) + DIGEST_HEX_LEN)

static inline bool digest_is_hex(const char *s)
{
	return s[strspn(s, "0123456789abcdef")] == '\0';
}

static inline const char *digest_hex(const char *digest)
{
	return digest + strlen(DIGEST_PREFIX);
}

static inline bool digest_is_valid(const char *s)
{
	return slice_starts(slice_str(s), S(DIGEST_PREFIX)) &&
	       strlen(s) == DIGEST_SIZE - 1 && digest_is_hex(digest_hex(s));
}
