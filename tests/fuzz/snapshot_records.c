/* A manifest or a chunk, as it is once unsealed. The first byte says which. */
#include "base/mem.h"
#include "fuzz/fuzz.h"
#include "snapshot/manifest.h"

static void check_manifest(struct slice input)
{
	AUTO(manifest_fini) struct manifest m = {0};
	AUTO(buf_fini) struct buf again = buf_new(input.len);

	if (!manifest_decode(input, &m))
		return;
	for (size_t i = 0; i < m.nruns; i++) {
		const struct run *run = &m.runs[i];

		REQUIRE(run->chunk < m.nchunks && run->file < m.nfiles);
		REQUIRE(run->offset < m.files[run->file].size);
		REQUIRE(run->offset + run->len <= m.files[run->file].size);
	}
	manifest_encode(&m, &again);
	REQUIRE(slice_eq(input, buf_slice(&again)));
}

static void check_chunk(struct slice input)
{
	AUTO(depot_fini) struct depot d = {.expander = ZSTD_createDCtx()};
	AUTO(chunk_freep) struct chunk *c = chunk_new();
	size_t total = 0;

	buf_put(&c->packed, input);
	if (!chunk_unpack(&d, c, true))
		return;
	for (size_t i = 0; i <= CHUNK_PIECES; i++)
		total += chunk_span(c, i, 1).len;
	REQUIRE(total == buf_len(&c->data));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader in = rd_new(slice_of(data, size));

	if (rd_u8(&in) == 'M')
		check_manifest(in.rest);
	else
		check_chunk(in.rest);
	return 0;
}
