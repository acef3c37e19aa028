/* The journal of a guest's disk. Each 64 bytes are the start of a block. */
#include "base/slice.h"
#include "fuzz/fuzz.h"
#include "workspace/ext4_journal.h"

#define GIVEN 64

static bool read_block(void *arg, uint32_t place,
		       uint8_t out[static EXT4_BLOCK])
{
	struct slice start = slice_head(
		slice_skip(*(struct slice *)arg, (size_t)place * GIVEN), GIVEN);

	memset(out, 0, EXT4_BLOCK);
	if (start.len > 0)
		memcpy(out, start.ptr, start.len);
	return start.len > 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(ext4_journal_fini) struct ext4_journal j = {0};
	struct slice journal = slice_of(data, size);
	uint8_t block[EXT4_BLOCK];
	struct err e;

	if (ext4_journal_scan(&j, read_block, &journal, &e) < 0)
		return 0;
	for (size_t i = 0; i < j.count; i++) {
		REQUIRE(i == 0 || j.changes[i - 1].block <= j.changes[i].block);
		if (!ext4_journal_patch(&j, j.changes[i].block, read_block,
					&journal, block))
			break;
	}
	return 0;
}
