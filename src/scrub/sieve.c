#include "scrub/sieve.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

void sieve_add(struct sieve *s, const uint8_t head[static SIEVE_WIDTH])
{
	uint8_t group = (uint8_t)(1U << s->heads++ % 8);
	unsigned hash = sieve_hash(head);

	s->hashes[hash / 64] |= UINT64_C(1) << hash % 64;
	for (size_t i = 0; i < SIEVE_WIDTH; i++) {
		s->by_byte[i][head[i]] |= group;
		s->by_low[i][head[i] & 0xf] |= group;
		s->by_high[i][head[i] >> 4] |= group;
		s->by_seven_bits[i][head[i] & 0x7f] |= group;
	}
}

static inline bool passes_at(const struct sieve *s, const uint8_t *p)
{
	unsigned hash = sieve_hash(p);

	return (s->hashes[hash / 64] >> hash % 64 & 1) &&
	       (s->by_byte[0][p[0]] & s->by_byte[1][p[1]] &
		s->by_byte[2][p[2]]);
}

bool sieve_passes(const struct sieve *s, struct slice head)
{
	uint8_t groups = 0xff;

	if (head.len == SIEVE_WIDTH)
		return passes_at(s, head.ptr);
	for (size_t i = 0; i < head.len; i++)
		groups &= s->by_byte[i][head.ptr[i]];
	return groups != 0;
}

static size_t find_portable(const struct sieve *s, struct slice text, size_t at)
{
	while (at + SIEVE_WIDTH <= text.len && !passes_at(s, text.ptr + at))
		at++;
	return at;
}

static bool always(void)
{
	return true;
}

#ifdef __x86_64__
#define SSSE3 __attribute__((target("ssse3")))
#define AVX2 __attribute__((target("avx2")))
#define AVX512 __attribute__((target("avx512bw,avx512vbmi")))

/* Drops a vector's candidates up to the first that passes the finer tables. */
static inline uint64_t confirm(const struct sieve *s, const uint8_t *p,
			       uint64_t places)
{
	while (places != 0 && !passes_at(s, p + __builtin_ctzll(places)))
		places &= places - 1;
	return places;
}

static __m128i load16(const uint8_t *p)
{
	return _mm_loadu_si128((const void *)p);
}

/* The groups that allow each of 16 bytes as their i-th. */
SSSE3 static __m128i groups16(const struct sieve *s, const uint8_t *p, size_t i)
{
	__m128i nibble = _mm_set1_epi8(0xf), v = load16(p + i);

	return _mm_shuffle_epi8(load16(s->by_low[i]), v & nibble) &
	       _mm_shuffle_epi8(load16(s->by_high[i]),
				_mm_srli_epi16(v, 4) & nibble);
}

SSSE3 static size_t find_ssse3(const struct sieve *s, struct slice text,
			       size_t at)
{
	for (; at + 16 + SIEVE_WIDTH - 1 <= text.len; at += 16) {
		const uint8_t *p = text.ptr + at;
		__m128i groups = groups16(s, p, 0) & groups16(s, p, 1) &
				 groups16(s, p, 2);
		uint64_t places = (uint16_t)~_mm_movemask_epi8(
			_mm_cmpeq_epi8(groups, _mm_setzero_si128()));

		places = confirm(s, p, places);
		if (places != 0)
			return at + (size_t)__builtin_ctzll(places);
	}
	return find_portable(s, text, at);
}

/* GCC leaves wide registers dirty across this call, which slows SSE code. */
AVX2 static inline size_t finish_narrow(const struct sieve *s,
					struct slice text, size_t at)
{
	_mm256_zeroupper();
	return find_ssse3(s, text, at);
}

struct tables32 {
	__m256i low[SIEVE_WIDTH], high[SIEVE_WIDTH];
};

AVX2 static inline __m256i groups32(const struct tables32 *t, const uint8_t *p,
				    size_t i)
{
	__m256i nibble = _mm256_set1_epi8(0xf);
	__m256i v = _mm256_loadu_si256((const void *)(p + i));

	return _mm256_shuffle_epi8(t->low[i], v & nibble) &
	       _mm256_shuffle_epi8(t->high[i],
				   _mm256_srli_epi16(v, 4) & nibble);
}

AVX2 static inline uint64_t places32(const struct tables32 *t, const uint8_t *p)
{
	__m256i groups =
		groups32(t, p, 0) & groups32(t, p, 1) & groups32(t, p, 2);

	return (uint32_t)~_mm256_movemask_epi8(
		_mm256_cmpeq_epi8(groups, _mm256_setzero_si256()));
}

AVX2 static size_t find_avx2(const struct sieve *s, struct slice text,
			     size_t at)
{
	struct tables32 t;

	for (size_t i = 0; i < SIEVE_WIDTH; i++) {
		t.low[i] = _mm256_broadcastsi128_si256(load16(s->by_low[i]));
		t.high[i] = _mm256_broadcastsi128_si256(load16(s->by_high[i]));
	}
	for (; at + 64 + SIEVE_WIDTH - 1 <= text.len; at += 64) {
		const uint8_t *p = text.ptr + at;
		uint64_t places = places32(&t, p) | places32(&t, p + 32) << 32;

		places = confirm(s, p, places);
		if (places != 0)
			return at + (size_t)__builtin_ctzll(places);
	}
	return finish_narrow(s, text, at);
}

/* Nibbles tell letters apart poorly. Seven bits are exact for ASCII. */
AVX512 static inline __m512i groups64(const struct sieve *s, const uint8_t *p,
				      size_t i)
{
	const uint8_t *table = s->by_seven_bits[i];

	return _mm512_permutex2var_epi8(_mm512_loadu_si512(table),
					_mm512_loadu_si512(p + i),
					_mm512_loadu_si512(table + 64));
}

AVX512 static size_t find_avx512(const struct sieve *s, struct slice text,
				 size_t at)
{
	for (; at + 64 + SIEVE_WIDTH - 1 <= text.len; at += 64) {
		const uint8_t *p = text.ptr + at;
		uint64_t places = _mm512_test_epi8_mask(
			groups64(s, p, 0) & groups64(s, p, 1),
			groups64(s, p, 2));

		places = confirm(s, p, places);
		if (places != 0)
			return at + (size_t)__builtin_ctzll(places);
	}
	return finish_narrow(s, text, at);
}

static bool has_ssse3(void)
{
	return __builtin_cpu_supports("ssse3");
}

static bool has_avx2(void)
{
	return __builtin_cpu_supports("avx2");
}

static bool has_avx512(void)
{
	return __builtin_cpu_supports("avx512bw") &&
	       __builtin_cpu_supports("avx512vbmi");
}
#endif

const struct sieve_engine sieve_engines[] = {
#ifdef __x86_64__
	{"avx512", has_avx512, find_avx512},
	{"avx2", has_avx2, find_avx2},
	{"ssse3", has_ssse3, find_ssse3},
#endif
	{"portable", always, find_portable},
};
const size_t sieve_engine_count = ARRAY_LEN(sieve_engines);

const struct sieve_engine *sieve_best_engine(void)
{
	const struct sieve_engine *engine = sieve_engines;

	while (!engine->usable())
		engine++;
	return engine;
}
