/* A target and then fields, one to a line: every entry made is read back. */
#include "audit/record.h"
#include "audit/stand_in.h"
#include "fuzz/fuzz.h"
#include "gateway/stand_ins.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(http_msg_fini) struct http_msg head = {0};
	struct slice rest = slice_of(data, size);
	char room[AUDIT_TEXT_MAX];
	struct buf again = buf_over(room, sizeof(room));
	struct carriage c;
	struct err e;

	head.target = slice_cut(&rest, '\n');
	while (rest.len > 0) {
		struct slice value = slice_cut(&rest, '\n');
		struct slice name = slice_cut(&value, ':');

		if (http_add_checked(&head, name, slice_trim(value), &e) < 0)
			return 0;
	}

	struct slice list = stand_ins_find(&head, true);

	for (rest = list; carriage_next(&rest, &c);)
		carriage_put(&again, &c);
	REQUIRE(slice_eq(buf_slice(&again), list));
	for (rest = stand_ins_find(&head, false); carriage_next(&rest, &c);)
		REQUIRE(c.way == CARRIED_OTHER);
	return 0;
}
