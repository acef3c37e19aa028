/* A gateway's batch of records, on its way to the log and the terminal. */
#include "audit/line.h"
#include "audit/summary.h"
#include "fuzz/fuzz.h"

static void require_inert(const struct buf *text)
{
	struct slice s = buf_slice(text);

	REQUIRE(!text->bad);
	for (size_t i = 0; i < s.len; i++)
		REQUIRE(s.ptr[i] == '\n' ||
			(s.ptr[i] >= ' ' && s.ptr[i] != 0x7f));
}

static void require_one_line(const struct buf *text)
{
	require_inert(text);
	REQUIRE(slice_find(buf_slice(text), '\n') == buf_len(text) - 1);
}

static void check(const struct audit_record *r, struct slice wire)
{
	AUTO(buf_fini) struct buf out = buf_new(AUDIT_LINE_MAX);
	AUTO(arena_fini) struct arena arena = {0};
	struct audit_record stored;
	struct err e;
	uint64_t seq = 0;

	audit_encode(&out, r);
	REQUIRE(slice_eq(buf_slice(&out), wire));
	buf_clear(&out);
	audit_line_text(&out, r);
	require_one_line(&out);
	buf_clear(&out);
	audit_line_json(&out, r, 9);
	require_one_line(&out);
	REQUIRE(audit_line_parse(slice_trim(buf_slice(&out)), &arena, &stored,
				 &seq, &e) == 0);
	REQUIRE(seq == 9 && stored.verdict == r->verdict &&
		stored.port == r->port);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(buf_fini) struct buf text = buf_new(AUDIT_SUMMARY_MAX);
	struct audit_summary *summary = audit_summary_new();
	struct reader in = rd_new(slice_of(data, size));
	struct audit_record r;

	for (struct slice rest = in.rest; audit_decode(&in, &r);
	     rest = in.rest) {
		check(&r, slice_head(rest, rest.len - in.rest.len));
		audit_summary_add(summary, &r);
	}
	audit_summary_format(summary, &text);
	require_inert(&text);
	audit_summary_free(summary);
	return 0;
}
