/* Reading with libarchive into memory. No member's name ever becomes a path. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

struct archive;

/* Knows the compressions that kernels come in, and no format yet. */
MUST_CHECK struct archive *archive_reader(void);
/* For AUTO(). */
void archive_freep(struct archive **a);

/* Appends the current member. More than out's cap is ERR_LIMIT. */
MUST_CHECK int archive_read_member(struct archive *a, struct buf *out,
				   struct err *e);

/* Fills *e with the library's complaint, and returns -1. */
MUST_CHECK int archive_failed(struct archive *a, struct err *e);
