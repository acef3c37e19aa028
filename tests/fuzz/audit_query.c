/*
 * A line of terms with tabs between them, then the lines of a log: whatever
 * passes the filter is summed into text that is fit for a terminal.
 */
#include "audit/filter.h"
#include "audit/line.h"
#include "audit/tally.h"
#include "fuzz/fuzz.h"

static void read_terms(struct slice terms, struct audit_filter *f)
{
	struct err e;

	for (size_t i = 0; audit_filter_term(i) != NULL; i++)
		if (audit_filter_set(f, i, slice_cut(&terms, '\t'), 1, &e) < 0)
			REQUIRE(e.code == ERR_INVALID);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(audit_tally_freep) struct audit_tally *tally = audit_tally_new();
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_TALLY_TEXT_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	struct slice rest = slice_of(data, size);
	struct audit_filter filter = {0};

	read_terms(slice_cut(&rest, '\n'), &filter);
	while (rest.len > 0) {
		struct audit_record r;
		uint64_t seq = 0;
		struct err e;

		if (audit_line_parse(slice_cut(&rest, '\n'), &arena, &r, &seq,
				     &e) == 0 &&
		    audit_filter_passes(&filter, &r))
			audit_tally_add(tally, &r);
	}
	audit_tally_text(tally, &text);
	audit_tally_json(tally, &text);
	REQUIRE(!text.bad && !slice_has(buf_slice(&text), '\033'));
	return 0;
}
