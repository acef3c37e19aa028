#include "builder/allowance.h"

#include <inttypes.h>

#include "base/units.h"

#define DEFAULT_FILES 2000000
#define DEFAULT_BYTES ((uint64_t)64 << 30)
#define DEFAULT_RATIO 100
#define BYTES_AT_ANY_RATIO (128 * MIB)
/* The least that a folder, or a file with anything in it, takes on a disk. */
#define BLOCK_BYTES (4 * KIB)

struct allowance allowance_new(uint64_t max_bytes, uint64_t max_files,
			       uint64_t packed_bytes)
{
	uint64_t by_ratio = BYTES_AT_ANY_RATIO +
			    MIN(packed_bytes, DEFAULT_BYTES) * DEFAULT_RATIO;

	return (struct allowance){
		.max_bytes = max_bytes > 0
				     ? max_bytes
				     : MIN(by_ratio / MIB * MIB, DEFAULT_BYTES),
		.max_files = max_files > 0 ? max_files : DEFAULT_FILES,
	};
}

int allowance_charge(struct allowance *a, const struct tar_entry *entry,
		     struct err *e)
{
	uint64_t len =
		MIN(entry->size, INT64_MAX) + entry->path.len + entry->link.len;
	uint64_t bytes = (len / BLOCK_BYTES + 1) * BLOCK_BYTES;
	char most[UNITS_TEXT_SIZE];

	if (a->files == a->max_files)
		return err_set(
			e, ERR_LIMIT,
			"it holds more than %" PRIu64
			" files and folders; if that is no mistake, give --max-files",
			a->max_files);
	if (bytes > a->max_bytes - a->bytes)
		return err_set(
			e, ERR_LIMIT,
			"it unpacks to more than %s, and may be a decompression bomb; if it is not, give --max-size",
			units_format_size(a->max_bytes, most));
	a->files++;
	a->bytes += bytes;
	return 0;
}
