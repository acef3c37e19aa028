/*
 * Borrowed runs of bytes. Wire data is always a slice, never a C string: it
 * may hold NULs and has no terminator. Case folding is ASCII only.
 */
#pragma once

#include <string.h>

#include "base/cdefs.h"

struct slice {
	const uint8_t *ptr; /* may be NULL when len is 0 */
	size_t len;
};

/* A string literal as a slice, and the same for static initialisers. */
#define S(literal) ((struct slice)S_INIT(literal))
#define S_INIT(literal)                                                        \
	{                                                                      \
		(const uint8_t *)"" literal, sizeof(literal) - 1               \
	}

/* The two arguments of "%.*s". */
#define SLICE_FMT(s) (int)(s).len, (s).len > 0 ? (const char *)(s).ptr : ""

static inline struct slice slice_of(const void *ptr, size_t len)
{
	return (struct slice){ptr, len};
}

/* NULL gives the empty slice. */
static inline struct slice slice_str(const char *s)
{
	return slice_of(s, s != NULL ? strlen(s) : 0);
}

/* The first n bytes, and all but those. Both stop at the end of s. */
static inline struct slice slice_head(struct slice s, size_t n)
{
	return slice_of(s.ptr, MIN(n, s.len));
}

static inline struct slice slice_skip(struct slice s, size_t n)
{
	return n < s.len ? slice_of(s.ptr + n, s.len - n) : slice_of(NULL, 0);
}

static inline uint8_t ascii_lower(uint8_t c)
{
	return c >= 'A' && c <= 'Z' ? (uint8_t)(c | 0x20) : c;
}

static inline bool ascii_is_alnum(uint8_t c)
{
	return (c >= '0' && c <= '9') ||
	       (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z');
}

static inline bool slice_eq(struct slice a, struct slice b)
{
	return a.len == b.len && (a.len == 0 || !memcmp(a.ptr, b.ptr, a.len));
}

static inline bool slice_eq_nocase(struct slice a, struct slice b)
{
	if (a.len != b.len)
		return false;
	for (size_t i = 0; i < a.len; i++)
		if (ascii_lower(a.ptr[i]) != ascii_lower(b.ptr[i]))
			return false;
	return true;
}

bool slice_starts(struct slice s, struct slice prefix);
bool slice_starts_nocase(struct slice s, struct slice prefix);
bool slice_ends(struct slice s, struct slice suffix);

/* The offset of the first c, or s.len when there is none. */
size_t slice_find(struct slice s, uint8_t c);
bool slice_has(struct slice s, uint8_t c);
bool slice_holds(struct slice s, struct slice part);

/*
 * Returns what comes before the first separator and leaves *rest just after
 * it. With no separator, returns everything and leaves *rest empty.
 */
struct slice slice_cut(struct slice *rest, uint8_t separator);

/* Without leading and trailing spaces, tabs and line ends. */
struct slice slice_trim(struct slice s);

/* Decimal digits and nothing else, worth at most max. */
MUST_CHECK bool slice_to_u64(struct slice s, uint64_t max, uint64_t *out);

/* Copies s as a C string. False if it does not fit or holds a NUL. */
MUST_CHECK bool slice_to_str(struct slice s, char *out, size_t size);

/* A copy with a NUL added, for the caller to free(). */
MUST_CHECK char *slice_dup(struct slice s);
