/* What may be said of a file in a volume. The first byte is its type. */
#include "fuzz/fuzz.h"
#include "server/values.h"
#include "server/volumes/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader in =
		rd_new(slice_head(slice_of(data, size), 1 + RECORD_BODY_MAX));
	uint8_t type = rd_u8(&in);
	AUTO(json_freep)
	json_t *entry = volume_entry_read(&(struct record){type, in});

	REQUIRE(entry == NULL ||
		(json_is_string(json_object_get(entry, "name")) &&
		 json_is_string(json_object_get(entry, "mtime"))));
	return 0;
}
