#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>

#define DECIMALS_MAX 3
#define QUANTITY_MAX (UINT64_C(1) << 53)

/* Tables run from large to small, the usual spelling first, and end in zero. */
struct unit {
	const char *name;
	uint64_t worth;
};

#define GIB (KIB * MIB)
#define TIB (MIB * MIB)

static const struct unit sizes[] = {
	{"T", TIB},   {"TB", TIB},  {"Ti", TIB},  {"TiB", TIB}, {"G", GIB},
	{"GB", GIB},  {"Gi", GIB},  {"GiB", GIB}, {"M", MIB},	{"MB", MIB},
	{"Mi", MIB},  {"MiB", MIB}, {"K", KIB},	  {"KB", KIB},	{"Ki", KIB},
	{"KiB", KIB}, {"", 1},	    {"B", 1},	  {0},
};

static const struct unit durations[] = {
	{"d", 86400000}, {"h", 3600000}, {"m", 60000}, {"s", 1000},
	{"", 1000},	 {"ms", 1},	 {0},
};

static const struct unit thousandths[] = {{"", 1000}, {0}};

static struct slice take_digits(struct slice *rest)
{
	struct slice all = *rest;
	size_t n = 0;

	while (n < all.len && all.ptr[n] >= '0' && all.ptr[n] <= '9')
		n++;
	*rest = slice_skip(all, n);
	return slice_head(all, n);
}

static bool parse(struct slice s, const struct unit *unit, uint64_t *out)
{
	uint64_t whole = 0, fraction = 0, scale = 1;

	if (!slice_to_u64(take_digits(&s), QUANTITY_MAX, &whole))
		return false;
	if (slice_starts(s, S("."))) {
		s = slice_skip(s, 1);
		struct slice decimals = take_digits(&s);
		if (decimals.len > DECIMALS_MAX ||
		    !slice_to_u64(decimals, UINT64_MAX, &fraction))
			return false;
		for (size_t i = 0; i < decimals.len; i++)
			scale *= 10;
	}
	s = slice_trim(s);
	while (unit->name != NULL && !slice_eq_nocase(s, slice_str(unit->name)))
		unit++;
	if (unit->name == NULL || whole > QUANTITY_MAX / unit->worth)
		return false;
	/* Rounded up, because zero often means "no limit". */
	*out = whole * unit->worth +
	       (fraction * unit->worth + scale - 1) / scale;
	return true;
}

static int refuse(struct slice s, const char *wanted, struct err *e)
{
	return err_set(e, ERR_INVALID, "\"%.*s\" is not %s",
		       SLICE_FMT(slice_head(s, 64)), wanted);
}

int units_size(struct slice s, uint64_t *bytes, struct err *e)
{
	if (!parse(s, sizes, bytes))
		return refuse(s, "a size, such as 512M or 2G", e);
	return 0;
}

int units_duration(struct slice s, uint64_t *ms, struct err *e)
{
	if (!parse(s, durations, ms))
		return refuse(s, "a duration, such as 30s, 5m or 2h", e);
	return 0;
}

int units_milli(struct slice s, uint64_t *milli, struct err *e)
{
	if (!parse(s, thousandths, milli))
		return refuse(s, "a number, such as 2 or 0.5", e);
	return 0;
}

static const char *format(uint64_t n, const struct unit *unit,
			  char out[static UNITS_TEXT_SIZE])
{
	while (unit->worth > 1 && (n == 0 || n % unit->worth != 0))
		unit++;
	snprintf(out, UNITS_TEXT_SIZE, "%" PRIu64 "%s", n / unit->worth,
		 unit->name);
	return out;
}

const char *units_format_size(uint64_t bytes, char out[static UNITS_TEXT_SIZE])
{
	return format(bytes, sizes, out);
}

const char *units_format_duration(uint64_t ms, char out[static UNITS_TEXT_SIZE])
{
	return format(ms, durations, out);
}
