/*
 * The archive of a namespace sandbox's files: what differs from its template.
 * It is written and read only inside a sandbox, whose root could have forged
 * it.
 */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "guest/trust.h"
#include "wire/archive.h"

/* The files of guest/trust.h, which are known by any name. */
struct archive_trust {
	struct stat files[TRUST_FILES];
	bool none; /* the root is a plain folder, and was given nothing */
};

void archive_learn_trust(struct archive_trust *t, int root);

/*
 * Whether this is not the sandbox's own, and so is neither saved nor replaced:
 * a mount, or what every sandbox is given anew. `path` is the same from the
 * root, and starts with a slash.
 */
bool archive_passes_over(const struct archive_trust *t, int dir,
			 const char *name, const char *path);

/*
 * Writes what the folder `changes` holds: the upper folder of the overlay that
 * `root` is, or else `root` itself.
 */
MUST_CHECK int archive_save(int changes, int root, int out, struct err *e);
/* Follows no link and enters no mount. */
MUST_CHECK int archive_restore(int in, int root, struct err *e);

/* The same for all that a plain folder holds, such as a volume. */
MUST_CHECK int archive_save_folder(int folder, int out, struct err *e);
MUST_CHECK int archive_restore_folder(int in, int folder, struct err *e);
