/* The little that we read of an S3 server's answers, which are not trusted. */
#pragma once

#include "store/blob.h"

/* The Code of an Error, if it is a plain word; else empty. */
struct slice s3_error_code(struct slice xml);

/*
 * Reads one page of ListObjectsV2, and visits the keys that are the prefix and
 * then a blob's name. Replaces *token with that of the next page, or empties
 * it. A page that may be incomplete is an error.
 */
MUST_CHECK int s3_read_page(struct slice xml, struct slice prefix,
			    blob_visit *visit, void *arg, struct buf *token,
			    struct err *e);

/* Whether a name is fit for a blob, and so needs no escaping in a URL. */
bool s3_name_ok(struct slice name);
