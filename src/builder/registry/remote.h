/*
 * The name of an image in a registry, in Docker's grammar and with its
 * defaults. The parser distrusts its input; what it yields is safe in a URL.
 */
#pragma once

#include "base/host.h"
#include "image/template.h"

#define REMOTE_PATH_LEN 255
#define REMOTE_TAG_LEN 128

struct remote {
	char registry[ENDPOINT_TEXT_SIZE];    /* HOST[:PORT], to connect to */
	char repository[REMOTE_PATH_LEN + 1]; /* such as library/debian */
	char tag[REMOTE_TAG_LEN + 1];	      /* "latest" unless given */
	char digest[TEMPLATE_DIGEST_SIZE];    /* or empty */
};

/* [HOST[:PORT]/]PATH[:TAG][@DIGEST]. An error quotes none of it. */
MUST_CHECK int remote_parse(struct slice s, struct remote *out, struct err *e);

/* What to ask the registry for: the digest if there is one, or the tag. */
const char *remote_version(const struct remote *r);
