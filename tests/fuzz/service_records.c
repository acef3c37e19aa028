/* What a guest's service may say. The first byte is the size of a piece. */
#include "fuzz/fuzz.h"
#include "wire/service.h"

/* A body that reads well is written the same way again. */
static void check_body(struct record r)
{
	AUTO(buf_fini) struct buf again = buf_new(2 * RECORD_BODY_MAX);
	struct slice body = r.body.rest;

	if (r.type == RECORD_ENTRY) {
		struct file_entry entry = file_entry_get(&r.body);

		file_entry_put(&again, &entry);
	} else if (r.type == RECORD_CHANGE) {
		struct file_change change = file_change_get(&r.body);

		file_change_put(&again, &change);
	} else {
		struct journal_state state = journal_state_get(&r.body);

		journal_state_put(&again, &state);
		/* Its two booleans have many spellings. */
		buf_consume(&again, 2);
		body = slice_skip(body, 2);
	}
	REQUIRE(!rd_done(&r.body) || slice_eq(body, buf_slice(&again)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(record_reader_fini) struct record_reader records = {0};
	AUTO(buf_fini) struct buf again = buf_new(size);
	struct reader in = rd_new(slice_of(data, size));
	size_t step = 1U + rd_u8(&in);
	struct record r;
	struct err e;
	int got = 0;

	for (struct slice rest = in.rest; rest.len > 0 && got >= 0;
	     rest = slice_skip(rest, step)) {
		struct slice piece = slice_head(rest, step);

		while ((got = record_read(&records, &piece, &r, &e)) > 0) {
			check_body(r);
			record_put(&again, r.type, r.body.rest);
		}
	}
	REQUIRE(!again.bad && slice_starts(in.rest, buf_slice(&again)));
	return 0;
}
