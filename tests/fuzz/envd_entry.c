/* What a guest may say of a file or a change. The first byte is its type. */
#include "fuzz/fuzz.h"
#include "server/envd/entry.h"
#include "server/values.h"

static void check(json_t *(*convert)(struct record *r), struct record r)
{
	AUTO(json_freep) json_t *value = convert(&r);
	AUTO(buf_fini) struct buf text = buf_new(ENTRY_TEXT_MAX);

	if (json_is_object(value))
		json_put(&text, value);
	REQUIRE(!text.bad);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader in =
		rd_new(slice_head(slice_of(data, size), 1 + RECORD_BODY_MAX));
	uint8_t type = rd_u8(&in);

	check(entry_json, (struct record){type, in});
	check(entry_brief_json, (struct record){type, in});
	check(entry_event_json, (struct record){type, in});
	return 0;
}
