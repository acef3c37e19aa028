/* Lines of JSON: an index or a manifest, then the documents that it may name.
 */
#include "builder/oci.h"
#include "fuzz/fuzz.h"

struct lines {
	struct oci_source source;
	struct slice text;
};

static int on_document(struct oci_source *source, const char *digest,
		       UNUSED bool is_manifest, struct buf *out,
		       UNUSED struct err *e)
{
	struct lines *l = CONTAINER_OF(source, struct lines, source);

	REQUIRE(digest_is_valid(digest));
	buf_put(out, slice_cut(&l->text, '\n'));
	return 0;
}

static int on_layer(UNUSED struct oci_source *source, const char *digest,
		    UNUSED uint64_t size, size_t index, size_t count,
		    UNUSED struct err *e)
{
	REQUIRE(digest_is_valid(digest) && index < count);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(arena_fini) struct arena arena = {0};
	AUTO(buf_fini) struct buf text = buf_new(MANIFEST_TEXT_MAX);
	struct lines l = {{on_document, on_layer}, slice_of(data, size)};
	struct slice top = slice_cut(&l.text, '\n');
	struct manifest m = {0};
	struct err e;

	/* A changed config has the wrong digest, so it is also tried alone. */
	if ((oci_load(&l.source, top, &arena, &m, &e) == 0 ||
	     oci_read_config(top, &arena, &m, &e) == 0) &&
	    manifest_write(&m, &text, &e) == 0)
		REQUIRE(manifest_parse(buf_slice(&text), &arena, &m, &e) == 0);
	return 0;
}
