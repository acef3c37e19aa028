#include "scrub/pattern.h"

#include "scrub/sieve.h"

/*
 * In any spelling, this covers dozens of a secret's bytes: too many to guess.
 */
#define END_LEN ((size_t)384)

/* In a time that depends on len alone. */
static bool same(const uint8_t *a, const uint8_t *b, size_t len)
{
	__attribute__((vector_size(16))) uint64_t bits = {0}, x, y;
	uint64_t rest = 0;

	if (len < sizeof(x)) {
		for (size_t i = 0; i < len; i++)
			rest |= (uint64_t)(a[i] ^ b[i]);
		return rest == 0;
	}
	for (size_t i = 0; i < len; i += sizeof(x)) {
		size_t at = MIN(i, len - sizeof(x)); /* the last overlaps */

		memcpy(&x, a + at, sizeof(x));
		memcpy(&y, b + at, sizeof(y));
		bits |= x ^ y;
	}
	return (bits[0] | bits[1]) == 0;
}

bool pattern_matches(const struct pattern *p, struct slice text)
{
	const uint8_t *want = p->sp.text.ptr;
	size_t len = p->sp.text.len;

	if (len > text.len)
		return false;
	if (len > 2 * END_LEN) {
		size_t last = len - END_LEN;
		unsigned ends = same(want, text.ptr, END_LEN);

		ends += same(want + last, text.ptr + last, END_LEN);
		if (ends < 2)
			return false;
	}
	return same(want, text.ptr, len);
}

/*
 * Holding back just the true starts of a secret would let a guest spell it out,
 * by downloading its own guesses and watching which are delayed.
 */
bool pattern_may_begin(const struct pattern *p, struct slice text)
{
	return text.len < p->reach &&
	       same(p->sp.text.ptr, text.ptr, MIN(text.len, SIEVE_WIDTH)) &&
	       !slice_has(text, '\n') && !slice_has(text, '\r');
}
