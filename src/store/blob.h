/*
 * One tenant's large objects, shared by any number of processes. A back end
 * sees them only sealed, and what it returns may have been tampered with. Calls
 * block. A name is the caller's to check: it has no '/' and no leading '.'.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum blob_area {
	BLOB_MANIFESTS,
	BLOB_CHUNKS,
	BLOB_AREAS
};

enum blob_hold {
	BLOB_RELEASE,
	BLOB_SHARE,   /* waits for an owner */
	BLOB_OWN,     /* waits for everyone */
	BLOB_TRY_OWN, /* ERR_UNAVAILABLE rather than wait */
};

struct blob_listed {
	const char *name;
	uint64_t size;
	uint64_t written_ns; /* since 1970 */
};

/* Returning -1 ends the listing with that error. */
typedef int blob_visit(void *arg, const struct blob_listed *b, struct err *e);

struct blobs {
	const struct blob_ops *ops;
};

struct blob_ops {
	/* Appends its first `most` bytes, or all. ERR_NOT_FOUND if absent. */
	int (*get)(struct blobs *b, enum blob_area area, const char *name,
		   size_t most, struct buf *out, struct err *e);
	/* Whatever happens, readers find the old content or all of the new. */
	int (*put)(struct blobs *b, enum blob_area area, const char *name,
		   struct slice content, struct err *e);
	/* What does not exist is no failure. */
	int (*remove)(struct blobs *b, enum blob_area area, const char *name,
		      struct err *e);
	/* Visits at least those that exist throughout the call, in no order. */
	int (*list)(struct blobs *b, enum blob_area area, blob_visit *visit,
		    void *arg, struct err *e);
	/*
	 * Makes the area, as it is now, outlast a loss of power. Fails, as put
	 * and remove do, if a hold has been lost since release_all().
	 */
	int (*sync)(struct blobs *b, enum blob_area area, struct err *e);

	/*
	 * Advisory, on a name that need not exist. Holds do not nest, and end
	 * with release_all(), free() or the holder's death.
	 */
	int (*hold)(struct blobs *b, enum blob_area area, const char *name,
		    enum blob_hold how, struct err *e);
	void (*release_all)(struct blobs *b);

	/* Deletes what killed puts left, and adds its size to *freed. */
	int (*tidy)(struct blobs *b, uint64_t *freed, struct err *e);
	void (*free)(struct blobs *b);
};

/* For AUTO(). NULL is harmless. */
static inline void blobs_freep(struct blobs **b)
{
	if (*b != NULL)
		(*b)->ops->free(*b);
	*b = NULL;
}

/* Where the state folder's record says, by way of an airlock-store. */
MUST_CHECK int blobs_open_remote(const char *home, const char *tenant,
				 struct blobs **out, struct err *e);

/* In snapshots/TENANT of the state folder, which is made if need be. */
MUST_CHECK int blobs_open_folder(int home, const char *tenant,
				 struct blobs **out, struct err *e);
/*
 * Gives the folder `to` a hard link to each such blob, as they all are at one
 * moment when no save or collection is changing them. Waits for that. Blobs
 * that it has already stay.
 */
MUST_CHECK int blobs_link_folder(int home, int to, const char *tenant,
				 struct err *e);
