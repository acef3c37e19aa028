/*
 * A record's stand_ins: where a request carried the stand-ins of secrets. The
 * entries are separated by commas, and each is "SECRET WAY PLACE[ DETAIL]".
 * A guest chose every part.
 */
#pragma once

#include "base/buf.h"

#define CARRIAGE_PART_MAX 128

enum carriage_way {
	CARRIED_HEADER, /* the detail is a format, as in a policy */
	CARRIED_BASIC,	/* as the password; the detail is the user */
	CARRIED_QUERY,
	CARRIED_OTHER, /* in a way that no credential rule can reproduce */
};

struct carriage {
	struct slice secret;
	enum carriage_way way;
	struct slice place; /* a header's or a parameter's name */
	struct slice detail;
};

/* Appends an entry, unless it does not fit or would not be read back. */
void carriage_put(struct buf *list, const struct carriage *c);

/*
 * Takes the next well-formed entry, whose parts borrow from the list. They are
 * printable ASCII, and the secret and the place are of A-Z, a-z, 0-9 and -_.
 */
MUST_CHECK bool carriage_next(struct slice *list, struct carriage *out);
