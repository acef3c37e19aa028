/* The secrets that were found. A value leaves only for the vault. */
#pragma once

#include "base/arena.h"

#define FINDINGS_MAX 4096
#define FINDINGS_IN_FILE_MAX 512

enum finding_kind {
	FOUND_VALUE, /* only these can be imported */
	FOUND_COMMENTED,
	FOUND_DERIVED,	/* built from other variables */
	FOUND_AWS_PART, /* the id or the token that goes with a key */
	FOUND_DATABASE, /* PostgreSQL's */
	FOUND_PRIVATE_KEY,
	FOUND_WEBHOOK,
	FOUND_HELPER, /* git's */
	FOUND_UNREAD, /* a file that should be searched, and could not be */
	FOUND_KINDS,
};

struct finding {
	struct finding *next;
	enum finding_kind kind;
	const char *file; /* a real path; empty for the environment */
	const char *key;  /* unique in its file: a second TOKEN is TOKEN#2 */
	unsigned line;	  /* or 0 */
	const char *preset, *host; /* or NULL */

	struct slice value;
	size_t at, len; /* where it is written in the file's text */

	const char *secret; /* its name in the vault, or the one it would get */
	bool imported, chosen; /* before; now */
};

/* A zeroed list is empty. */
struct findings {
	struct finding *first, *last;
	size_t count;
	bool overflowed;
	struct arena arena; /* holds all of it, and is wiped */
};

/* Takes a shallow copy. NULL, and sets overflowed, if there is no room. */
struct finding *findings_add(struct findings *list, const struct finding *f);
void findings_fini(struct findings *list);
