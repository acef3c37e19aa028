/* Any bytes as a template's name, and as its manifest. */
#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "image/names.h"

static void check_label(struct slice input)
{
	AUTO(freep) char *text = slice_dup(input);
	struct label label;
	struct err e;

	if (label_parse(text, &label, &e) < 0)
		return;
	/* They go into paths and into JSON as they are. */
	REQUIRE(strpbrk(label.name, "+\"\\\n") == NULL && label.name[0] != '/');
	REQUIRE(strpbrk(label.tag, "/\"\\\n") == NULL);
	REQUIRE(strcmp(label.name, "..") != 0 && strcmp(label.tag, "..") != 0);
	REQUIRE(label.name[0] != '\0' || label.digest[0] != '\0');
}

static void check_manifest(struct slice input)
{
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(buf_fini) struct buf first = buf_new(MANIFEST_TEXT_MAX);
	AUTO(buf_fini) struct buf second = buf_new(MANIFEST_TEXT_MAX);
	struct manifest m;
	struct err e;

	if (manifest_parse(input, &arena, &m, &e) < 0 ||
	    manifest_write(&m, &first, &e) < 0)
		return;
	REQUIRE(manifest_parse(buf_slice(&first), &arena, &m, &e) == 0);
	REQUIRE(manifest_write(&m, &second, &e) == 0);
	REQUIRE(slice_eq(buf_slice(&first), buf_slice(&second)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	check_label(slice_of(data, size));
	check_manifest(slice_of(data, size));
	return 0;
}
