/* The snapshot that a keeper starts from, while it is doing so. */
#pragma once

#include "keeper/archive.h"
#include "keeper/parts.h"
#include "keeper/record.h"

struct origin {
	struct record record;
	int capture; /* the folder */

	const struct context *ctx;
	struct buf bytes;
	struct archive *archive;
};

/*
 * Loads spec->restore into the sandbox's folder, and sets ctx->resumed and
 * ctx->ca_id by it. Blocks. Even after a failure *out is to be freed.
 */
MUST_CHECK int origin_load(struct context *ctx, struct origin **out,
			   struct err *e);
/* Removes the capture. NULL is harmless. */
void origin_free(struct origin *o);

/*
 * Puts back the names, the sessions, and on `namespace` the files. Returns 1 if
 * those are on their way, and on_done is to follow.
 */
MUST_CHECK int origin_restore(struct origin *o, const struct parts *parts,
			      archive_done *on_done, void *owner,
			      struct err *e);
