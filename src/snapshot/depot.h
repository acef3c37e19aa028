/*
 * A tenant's blobs with the keys that seal them. Distrusts the blobs: nothing
 * but a heading is parsed before it has been authenticated, together with its
 * tenant and its name. Everything in this folder blocks.
 */
#pragma once

#include <zstd.h>

#include "crypto/aead.h"
#include "crypto/mac.h"
#include "sandbox/snapshot.h"
#include "store/blob.h"

#define DEPOT_FORMAT 1
#define DEPOT_HEADING_LEN 11 /* "airlock", u8 kind, u8 format, be16 note */
#define DEPOT_OVERHEAD (DEPOT_HEADING_LEN + AEAD_OVERHEAD)

struct depot {
	struct blobs *blobs;
	char tenant[VAULT_NAME_LEN + 1];
	/* From depot_unlock() on. */
	struct secret *seal_key;
	struct mac *piece_mac, *chunk_mac;
	ZSTD_CCtx *compressor;
	ZSTD_DCtx *expander;
	struct buf sealed;
};

/* Zero it first, and finish it whatever happens. Enough to list and remove. */
MUST_CHECK int depot_open(struct depot *d, const char *home, const char *tenant,
			  struct err *e);
/* Derives the keys from the tenant's, which the second asks the vault for. */
MUST_CHECK int depot_unlock(struct depot *d, struct slice key, struct err *e);
MUST_CHECK int depot_ask_vault(struct depot *d,
			       const struct vault_access *access,
			       struct err *e);
void depot_fini(struct depot *d);

/* Seals and stores a blob, and adds its size to *stored. `note` stays plain. */
MUST_CHECK int depot_put(struct depot *d, enum blob_area area, const char *name,
			 uint16_t note, struct slice plain, uint64_t *stored,
			 struct err *e);
/*
 * Replaces *plain. ERR_NOT_FOUND; ERR_INVALID if it is damaged, or too new, and
 * then sys is ENOTSUP.
 */
MUST_CHECK int depot_get(struct depot *d, enum blob_area area, const char *name,
			 struct buf *plain, struct err *e);
/* Reads only the note, and so cannot authenticate it. */
MUST_CHECK int depot_peek(struct depot *d, enum blob_area area,
			  const char *name, uint16_t *note, struct err *e);

/* These append a zstd frame, and what one holds. False if out has no room. */
MUST_CHECK bool depot_compress(struct depot *d, struct slice s,
			       struct buf *out);
MUST_CHECK bool depot_expand(struct depot *d, struct slice s, struct buf *out);

MUST_CHECK int depot_hold(struct depot *d, enum blob_area area,
			  const char *name, enum blob_hold how, struct err *e);

/* Makes room for one more item in an array that only this has grown. */
MUST_CHECK void *grow_array(void *items, size_t count, size_t size);
#define APPEND(items, count)                                                   \
	((items) = grow_array(items, count, sizeof(*(items))),                 \
	 &(items)[(count)++])
