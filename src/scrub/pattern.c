#include "scrub/pattern.h"

#include "scrub/sieve.h"

/* So much of each end is compared with no early exit. */
#define END_LEN ((size_t)32)

static bool is_token(uint8_t c)
{
	return is_alnum(c) || (c != 0 && strchr("-._~+/=", c) != NULL);
}

static void alphabet_add(struct pattern *p, uint8_t c)
{
	p->alphabet[c / 8] |= (uint8_t)(1U << c % 8);
}

static bool alphabet_has(const struct pattern *p, uint8_t c)
{
	return p->alphabet[c / 8] >> c % 8 & 1;
}

/*
 * How far text[at..] agrees with the pattern. This is the Z algorithm: what an
 * earlier call matched is not read again, so repetitive secrets cost no more.
 */
static size_t agreement(struct pattern *p, struct slice text, size_t at)
{
	struct pattern_memo *m = &p->memo;
	size_t most = MIN(p->sp.text.len, text.len - at);
	size_t len = at < m->to ? m->to - at : 0;

	if (len > 0 && p->overlaps[at - m->from] < len)
		return p->overlaps[at - m->from];
	while (len < most && text.ptr[at + len] == p->sp.text.ptr[len])
		len++;
	m->from = at;
	m->to = at + len;
	return len;
}

struct pattern *pattern_new(struct arena *a, const struct spelling *sp)
{
	struct pattern *p = arena_alloc(a, 1, sizeof(*p));
	size_t len = sp->text.len;

	p->sp = *sp;
	p->sp.text = arena_copy(a, sp->text);
	for (uint8_t c = '!'; c <= '~'; c++)
		if (is_token(c))
			alphabet_add(p, c);
	for (size_t i = 0; i < len; i++)
		alphabet_add(p, sp->text.ptr[i]);
	if (len > 2 * END_LEN) {
		p->overlaps = arena_alloc(a, len, sizeof(*p->overlaps));
		p->overlaps[0] = (uint32_t)len;
		for (size_t i = 1; i < len; i++)
			p->overlaps[i] = (uint32_t)agreement(p, p->sp.text, i);
	}
	return p;
}

/* Zero if equal, in a time that depends on len alone. */
static uint64_t difference(const uint8_t *a, const uint8_t *b, size_t len)
{
	uint64_t bits = 0, x = 0, y = 0;
	size_t i = 0;

	for (; i + sizeof(x) <= len; i += sizeof(x)) {
		memcpy(&x, a + i, sizeof(x));
		memcpy(&y, b + i, sizeof(y));
		bits |= x ^ y;
	}
	for (; i < len; i++)
		bits |= (uint64_t)(a[i] ^ b[i]);
	return bits;
}

bool pattern_matches(struct pattern *p, struct slice text, size_t at)
{
	const uint8_t *want = p->sp.text.ptr, *have = text.ptr + at;
	size_t len = p->sp.text.len;

	if (len > text.len - at)
		return false;
	if (p->overlaps == NULL)
		return difference(want, have, len) == 0;

	size_t last = len - END_LEN;
	uint64_t ends = difference(want, have, END_LEN) |
			difference(want + last, have + last, END_LEN);
	return ends == 0 && agreement(p, text, at) == len;
}

static size_t plausible_run(struct pattern *p, struct slice text)
{
	struct pattern_memo *m = &p->memo;
	size_t most = MIN(p->sp.text.len, text.len);

	while (!m->run_known && m->run_length < most &&
	       alphabet_has(p, text.ptr[text.len - 1 - m->run_length]))
		m->run_length++;
	m->run_known = true;
	return m->run_length;
}

/*
 * Holding back just the true starts of a secret would let a guest with an echo
 * spell it out, by watching which guesses are delayed.
 */
bool pattern_may_begin(struct pattern *p, struct slice text, size_t at)
{
	size_t len = text.len - at;

	return len < p->sp.text.len + p->sp.edge_after &&
	       difference(p->sp.text.ptr, text.ptr + at,
			  MIN(len, SIEVE_WIDTH)) == 0 &&
	       len <= plausible_run(p, text);
}
