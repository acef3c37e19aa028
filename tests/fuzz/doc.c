/* Any bytes as a document: a tree within its limits, or an error with a line.
 */
#include "base/doc.h"

#include "fuzz/fuzz.h"

/* Returns how many nodes there are. */
// NOLINTNEXTLINE(misc-no-recursion): no deeper than DOC_DEPTH_MAX
static size_t visit(const struct doc *d, size_t depth)
{
	static const char *const words[] = {"allow", "deny", NULL};
	size_t nodes = 1, children = 0;
	uint64_t number = 0;
	struct err e;

	REQUIRE(depth <= DOC_DEPTH_MAX && d->line > 0 && d->text != NULL);
	/* An error takes time to find its node's index, so not for all. */
	if (d->next == NULL && doc_uint(d, 1, 9, &number, &e) < 0 &&
	    doc_choice(d, words, &e) < 0 && doc_map(d, words, &e) < 0)
		REQUIRE(slice_starts(slice_str(e.text), S("line ")));
	for (const struct doc *n = d->first; n != NULL; n = n->next) {
		REQUIRE(n->parent == d);
		REQUIRE((n->key != NULL) == (d->kind == DOC_MAP));
		nodes += visit(n, depth + 1);
		children++;
	}
	REQUIRE(children == d->count);
	return nodes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_fini) struct arena arena = {0};
	const struct doc *root = NULL;
	struct err e;

	if (doc_parse(slice_of(data, size), &arena, &root, &e) == 0)
		REQUIRE(visit(root, 0) <= DOC_NODES_MAX);
	else if (size <= DOC_TEXT_MAX)
		REQUIRE(slice_starts(slice_str(e.text), S("line ")));
	return 0;
}
