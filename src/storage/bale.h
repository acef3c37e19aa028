/*
 * The file that a backup is: a tar archive, and after it a trailer with its
 * SHA-256. Errors name no file; the caller adds that.
 */
#pragma once

#include <sys/stat.h>

#include "base/err.h"

/* What the owners in one mean, which depends on who made it. Stored as these.
 */
enum bale_owners {
	BALE_HOST_IDS = 'r',	/* root: as they are */
	BALE_SANDBOX_IDS = 's', /* as in subids_run() */
	BALE_OWN_ID = 'u',	/* nothing: one user had them all */
};

enum bale_owners bale_our_owners(void);

/* Calls the job with power over all of our files, which have such owners. */
MUST_CHECK int bale_run(int (*job)(void *arg, struct err *e), void *arg,
			struct err *e);

struct bale;

MUST_CHECK int bale_new(int fd, enum bale_owners owners, struct bale **out,
			struct err *e);
/*
 * Adds a file of any kind, without what is below it. `fd` is open on a regular
 * file or a folder, and else -1; `target` is a link's, and else NULL. Returns 1
 * if it had too many extended attributes, and went without.
 */
MUST_CHECK int bale_add(struct bale *b, const char *path, const struct stat *st,
			int fd, const char *target, struct err *e);
/* No file that is added later becomes a hard link to an earlier one. */
void bale_forget_links(struct bale *b);
MUST_CHECK int bale_finish(struct bale *b, struct err *e);
/* For AUTO(). NULL is harmless. */
void bale_freep(struct bale **b);

/* Reads all of it. Finds damage, but not forgery: the hash has no key. */
MUST_CHECK int bale_verify(int fd, enum bale_owners *owners, struct err *e);
/*
 * Into the working folder, and nowhere else. Counts, and logs, the files that
 * are whole but could not be given their owner or an attribute.
 */
MUST_CHECK int bale_unpack(int fd, bool keep_owners, uint64_t *flawed,
			   struct err *e);
