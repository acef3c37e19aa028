/*
 * The name of an image in a registry, in Docker's grammar and with its
 * defaults. The parser distrusts its input; what it yields is safe in a URL.
 */
#pragma once

#include "base/host.h"
#include "image/template.h"

#define REFERENCE_PATH_LEN 255
#define REFERENCE_TAG_LEN 128

struct reference {
	char registry[ENDPOINT_TEXT_SIZE];	 /* HOST[:PORT], to connect to */
	char repository[REFERENCE_PATH_LEN + 1]; /* such as library/debian */
	char tag[REFERENCE_TAG_LEN + 1];	 /* "latest" unless given */
	char digest[TEMPLATE_DIGEST_SIZE];	 /* or empty */
};

/* [HOST[:PORT]/]PATH[:TAG][@DIGEST]. An error quotes none of it. */
MUST_CHECK int reference_parse(struct slice s, struct reference *out,
			       struct err *e);

/* What to ask the registry for: the digest if there is one, or the tag. */
const char *reference_version(const struct reference *r);
