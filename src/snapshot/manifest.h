/*
 * What makes a snapshot: its files, and which pieces of which chunks go where.
 * It names chunks directly and never another snapshot, so any may be removed.
 */
#pragma once

#include "snapshot/chunk.h"

#define MANIFEST_FILES 32
#define MANIFEST_RUNS (1U << 24)
#define MANIFEST_NAME_LEN 64

/* Pieces that are in a row both in a chunk and in a file. */
struct run {
	uint64_t offset;
	uint32_t len;
	uint32_t chunk; /* an index into the manifest's */
	uint16_t first, count;
	uint8_t file; /* likewise */
};

struct manifest_file {
	char name[MANIFEST_NAME_LEN + 1];
	uint64_t size; /* what no run covers is zero */
};

/* Zero it first. */
struct manifest {
	struct snapshot_info info;
	struct manifest_file files[MANIFEST_FILES];
	struct address *chunks;
	struct run *runs; /* by file, then by offset */
	size_t nfiles, nchunks, nruns;
};

void manifest_fini(struct manifest *m);

/* Whether this may be a snapshot's id, and a file's name. */
bool manifest_id_ok(const char *id);
bool manifest_name_ok(const char *name);

/* Before compression. A decoded one refers to nothing outside itself. */
void manifest_encode(const struct manifest *m, struct buf *out);
MUST_CHECK bool manifest_decode(struct slice s, struct manifest *out);

/* Both count the manifest's own size into info.stored_bytes. */
MUST_CHECK int manifest_put(struct depot *d, const char *id, struct manifest *m,
			    struct err *e);
MUST_CHECK int manifest_get(struct depot *d, const char *id,
			    struct manifest *out, struct err *e);
