/* Which files may hold secrets, and how each is read. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define FORMAT_TEXT_MAX MIB

enum format {
	FORMAT_NONE,
	/* These are known to be for secrets. */
	FORMAT_DOTENV,
	FORMAT_SETTINGS, /* JSON, or lines */
	FORMAT_NETRC,
	FORMAT_PGPASS,
	FORMAT_TOKEN,
	FORMAT_GIT,
	/* These may be anything, and are passed over unless they are text. */
	FORMAT_CONFIG, /* read as FORMAT_SETTINGS */
	FORMAT_PLAIN,  /* only known tokens and private keys count */
	FORMAT_COUNT,
};

static inline bool format_is_certain(enum format f)
{
	return f != FORMAT_NONE && f < FORMAT_CONFIG;
}

/* By an absolute path alone. */
enum format format_of(const char *path);

/*
 * Reads a regular file, by a path that does not end in a link, into a buffer
 * of FORMAT_TEXT_MAX. UTF-16 becomes UTF-8. Anything else with a NUL fails.
 */
MUST_CHECK int format_read(const char *path, struct buf *text, struct err *e);
