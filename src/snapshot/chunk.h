/*
 * A chunk is up to 4 MiB of pieces, compressed and sealed together. A piece is
 * a page, or about as much of an archive, and is the unit of sharing. Trimming
 * empties some pieces, and keeps the chunk's address and the others' numbers.
 */
#pragma once

#include "snapshot/depot.h"

#define PIECE_MAX (16 * KIB)
#define CHUNK_PIECES 1024
#define CHUNK_BYTES (4 * MIB)
#define ADDRESS_LEN 16

/* A keyed hash: of a piece's bytes, or of the addresses of a chunk's pieces. */
struct address {
	uint8_t bytes[ADDRESS_LEN];
};

struct chunk_name {
	char text[2 * ADDRESS_LEN + 1];
};

struct chunk_name chunk_name_of(const struct address *a);
MUST_CHECK bool chunk_name_parse(const char *name, struct address *out);

MUST_CHECK int chunk_hold(struct depot *d, const struct address *a,
			  enum blob_hold how, struct err *e);
/*
 * Held, besides the chunk itself, by a save that makes it: all of it is that
 * save's own, so no collection need come back for it.
 */
MUST_CHECK int chunk_hold_as_new(struct depot *d, const struct address *a,
				 enum blob_hold how, struct err *e);

struct chunk {
	size_t count;
	struct address pieces[CHUNK_PIECES];
	uint32_t starts[CHUNK_PIECES + 1]; /* in data; the last is its length */
	struct buf data;
	struct buf packed; /* as it is sealed */
};

MUST_CHECK struct chunk *chunk_new(void);
void chunk_freep(struct chunk **c);
void chunk_clear(struct chunk *c);

/* Whether any piece would still fit. */
bool chunk_has_room(const struct chunk *c);
/* An empty piece stands for one that was trimmed. */
void chunk_add(struct chunk *c, const struct address *a, struct slice piece);
struct address chunk_address(struct depot *d, const struct chunk *c);

bool chunk_has_piece(const struct chunk *c, size_t piece);
/* The pieces that have not been trimmed. A chunk's note is this number. */
size_t chunk_kept(const struct chunk *c);
/* Pieces in a row. Empty if any of them is trimmed or out of range. */
struct slice chunk_span(const struct chunk *c, size_t first, size_t count);

/* Adds its size to *stored. */
MUST_CHECK int chunk_put(struct depot *d, const struct address *a,
			 struct chunk *c, uint64_t *stored, struct err *e);

/*
 * Reads and authenticates all of a chunk, but fills in c->data only if asked.
 * ERR_INVALID if it is damaged or missing.
 */
MUST_CHECK int chunk_get(struct depot *d, const struct address *a,
			 bool with_data, struct chunk *c, struct err *e);
/* Its second half: parses c->packed. */
MUST_CHECK bool chunk_unpack(struct depot *d, struct chunk *c, bool with_data);
