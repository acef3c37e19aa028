/*
 * Reads multipart/form-data (RFC 7578) as it streams, in bounded memory.
 * Distrusts every byte.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/err.h"

#define MULTIPART_BOUNDARY_MAX 70 /* RFC 2046, 5.1.1 */

struct multipart {
	/* Of the part that has begun. Each is empty if it was not given. */
	char name[PATH_MAX], filename[PATH_MAX];

	enum {
		MULTIPART_IN_PREAMBLE,
		MULTIPART_IN_HEAD,
		MULTIPART_IN_BODY,
		MULTIPART_IN_EPILOGUE
	} place;
	char delimiter[sizeof("\r\n--") + MULTIPART_BOUNDARY_MAX];
	struct buf held;
	size_t used; /* of that, by the last step */
};

enum multipart_step {
	MULTIPART_HUNGRY, /* the input is used up */
	MULTIPART_PART,	  /* one begins */
	MULTIPART_DATA,	  /* of that part */
};

/* multipart_fini() is due even after a failure, and harmless when zeroed. */
MUST_CHECK int multipart_init(struct multipart *m, struct slice content_type,
			      struct err *e);
void multipart_fini(struct multipart *m);

/*
 * Takes from *in, and returns an enum multipart_step. *data is valid until the
 * next call. Nothing may follow -1.
 */
MUST_CHECK int multipart_read(struct multipart *m, struct slice *in,
			      struct slice *data, struct err *e);

/* Fails if the body may not end here. */
MUST_CHECK int multipart_finish(const struct multipart *m, struct err *e);
