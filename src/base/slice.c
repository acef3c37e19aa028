#include "base/slice.h"

#include "base/mem.h"

bool slice_starts(struct slice s, struct slice prefix)
{
	return slice_eq(slice_head(s, prefix.len), prefix);
}

bool slice_starts_nocase(struct slice s, struct slice prefix)
{
	return slice_eq_nocase(slice_head(s, prefix.len), prefix);
}

bool slice_ends(struct slice s, struct slice suffix)
{
	return s.len >= suffix.len &&
	       slice_eq(slice_skip(s, s.len - suffix.len), suffix);
}

size_t slice_find(struct slice s, uint8_t c)
{
	const uint8_t *found = s.len > 0 ? memchr(s.ptr, c, s.len) : NULL;

	return found != NULL ? (size_t)(found - s.ptr) : s.len;
}

bool slice_has(struct slice s, uint8_t c)
{
	return slice_find(s, c) < s.len;
}

bool slice_holds(struct slice s, struct slice part)
{
	return part.len == 0 ||
	       (s.len > 0 && memmem(s.ptr, s.len, part.ptr, part.len) != NULL);
}

struct slice slice_cut(struct slice *rest, uint8_t separator)
{
	struct slice before = slice_head(*rest, slice_find(*rest, separator));

	*rest = slice_skip(*rest, before.len + 1);
	return before;
}

static bool is_blank(uint8_t c)
{
	return c == ' ' || c == '\t' || c == '\r' || c == '\n';
}

struct slice slice_trim(struct slice s)
{
	while (s.len > 0 && is_blank(s.ptr[0]))
		s = slice_skip(s, 1);
	while (s.len > 0 && is_blank(s.ptr[s.len - 1]))
		s.len--;
	return s;
}

bool slice_to_u64(struct slice s, uint64_t max, uint64_t *out)
{
	uint64_t n = 0;

	for (size_t i = 0; i < s.len; i++) {
		if (s.ptr[i] < '0' || s.ptr[i] > '9' ||
		    __builtin_mul_overflow(n, 10, &n) ||
		    __builtin_add_overflow(n, s.ptr[i] - '0', &n))
			return false;
	}
	if (s.len == 0 || n > max)
		return false;
	*out = n;
	return true;
}

static void copy_terminated(char *out, struct slice s)
{
	if (s.len > 0)
		memcpy(out, s.ptr, s.len);
	out[s.len] = '\0';
}

bool slice_to_str(struct slice s, char *out, size_t size)
{
	if (s.len >= size || slice_has(s, '\0'))
		return false;
	copy_terminated(out, s);
	return true;
}

char *slice_dup(struct slice s)
{
	char *copy = xmalloc(s.len + 1);

	copy_terminated(copy, s);
	return copy;
}
