/* The setting `blobs`. No error quotes any of it. */
#pragma once

#include "crypto/aws_key.h"

struct s3_url {
	const char *bucket;
	const char *origin; /* https://HOST[:PORT] */
	const char *host;   /* the same without its scheme */
	const char *root;   /* the bucket's path: "/" or "/BUCKET/" */
	const char *prefix; /* of every key: empty, or ends in "/" */
	const char *region;
	const char *ca;		 /* a file of roots, in place of the system's */
	const char *credentials; /* a file with the key, if the URL has none */
	struct aws_key key;
	struct arena arena;
};

/* Zero *out first, and finish it whatever happens. Reads no file. */
MUST_CHECK int s3_url_parse(struct slice text, struct s3_url *out,
			    struct err *e);
void s3_url_fini(struct s3_url *u);
