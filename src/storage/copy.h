/*
 * Copying from one store to another. A copy may be repeated after it was cut
 * off. A target that holds anything else is refused, and left as it is.
 */
#pragma once

#include "store/blob.h"

struct copied {
	uint64_t rows, secrets, blobs;
};

/* Between the state folder's two SQLite files and PostgreSQL. */
MUST_CHECK int copy_database(const char *home, const char *url, bool outwards,
			     struct copied *count, struct err *e);

MUST_CHECK int copy_blobs(struct blobs *from, struct blobs *to,
			  struct copied *count, struct err *e);
