/* A file in each format: what is found lies in it, and masking covers that. */
#include "fuzz/fuzz.h"
#include "inventory/mask.h"
#include "inventory/scan.h"

static void check(struct slice text, enum format format)
{
	AUTO(findings_fini) struct findings found = {0};
	AUTO(buf_fini) struct buf masked = buf_new(32 * text.len);
	size_t covered = 0;

	scan_text(text, format, "/file", &found);
	for (const struct finding *f = found.first; f != NULL; f = f->next) {
		REQUIRE(f->at + f->len <= text.len && f->line > 0);
		for (const struct finding *g = f->next; g != NULL; g = g->next)
			REQUIRE(f->len == 0 || g->len == 0 ||
				f->at + f->len <= g->at ||
				g->at + g->len <= f->at);
		covered += f->len;
	}
	mask_text(text, &found, &masked);
	REQUIRE(!masked.bad);
	REQUIRE(covered > 0 || slice_eq(buf_slice(&masked), text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct slice text = slice_of(data, size);

	/* As format_read() leaves it. */
	text = slice_head(text, slice_find(text, '\0'));
	for (enum format f = FORMAT_NONE + 1; f < FORMAT_COUNT; f++)
		check(text, f);
	return 0;
}
