/*
 * Skips quickly to where a pattern may begin, judging by three bytes. Patterns
 * are dealt into eight groups, one to a bit; a place passes if some group's bit
 * is set in the tables of all three bytes, and their hash is that of a pattern.
 * Distrusts the text.
 */
#pragma once

#include "base/slice.h"

#define SIEVE_WIDTH 3
#define SIEVE_HASH_BITS 16

/* A zeroed sieve passes nothing. */
struct sieve {
	uint8_t by_byte[SIEVE_WIDTH][256];
	/* Coarser, but small enough to look up with a vector shuffle. */
	uint8_t by_low[SIEVE_WIDTH][16], by_high[SIEVE_WIDTH][16];
	uint8_t by_seven_bits[SIEVE_WIDTH][128];
	/* Stays sparse when many patterns have filled the groups. */
	uint64_t hashes[(1 << SIEVE_HASH_BITS) / 64];
	unsigned heads;
};

void sieve_add(struct sieve *s, const uint8_t head[static SIEVE_WIDTH]);

static inline unsigned sieve_hash(const uint8_t head[static SIEVE_WIDTH])
{
	uint32_t n = (uint32_t)(head[0] | head[1] << 8 | head[2] << 16);

	return n * UINT32_C(0x9e3779b1) >> (32 - SIEVE_HASH_BITS);
}

/* Whether a pattern may begin with these bytes, at most SIEVE_WIDTH. */
bool sieve_passes(const struct sieve *s, struct slice head);

/*
 * Each finds the first place, at or after from, whose three bytes pass. If
 * there is none, the first place that has fewer than three bytes left.
 */
struct sieve_engine {
	const char *name;
	bool (*usable)(void);
	size_t (*find)(const struct sieve *s, struct slice text, size_t from);
};

/* Fastest first. The last is usable everywhere. */
extern const struct sieve_engine sieve_engines[];
extern const size_t sieve_engine_count;

const struct sieve_engine *sieve_best_engine(void);
