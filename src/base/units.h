/*
 * Quantities as people write them: a number, with up to three decimals, and a
 * unit in either case. The parsers distrust their input.
 */
#pragma once

#include "base/err.h"
#include "base/slice.h"

#define UNITS_TEXT_SIZE 24

/* Bytes, or K, M, G or T (also as KB, Ki or KiB), each 1024 times the last. */
MUST_CHECK int units_size(struct slice s, uint64_t *bytes, struct err *e);

/* ms, s, m, h or d. A bare number is seconds. */
MUST_CHECK int units_duration(struct slice s, uint64_t *ms, struct err *e);

/* A number with no unit, in thousandths: "1.5" is 1500. */
MUST_CHECK int units_milli(struct slice s, uint64_t *milli, struct err *e);

/* In the largest unit that is exact, such as "512M" or "90s". Return out. */
const char *units_format_size(uint64_t bytes, char out[static UNITS_TEXT_SIZE]);
const char *units_format_duration(uint64_t ms,
				  char out[static UNITS_TEXT_SIZE]);
