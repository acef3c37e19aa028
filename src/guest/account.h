/*
 * The sandbox's users, read from its own files: a static program has no name
 * service. Whoever is root inside may have written anything there.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/err.h"
#include "base/slice.h"

#define ACCOUNT_GROUPS_MAX 64

struct account {
	char name[LOGIN_NAME_MAX];
	char home[PATH_MAX];
	uid_t uid;
	gid_t gid;
	gid_t groups[ACCOUNT_GROUPS_MAX]; /* further ones are left out */
	size_t ngroups;
};

/*
 * Finds a name or a uid in the text of passwd(5), and its groups in group(5).
 * UID:GID is taken as it is.
 */
MUST_CHECK int account_parse(const char *user, struct slice passwd,
			     struct slice group, struct account *out,
			     struct err *e);

/* The same from the files in /etc. NULL or empty is "user". */
MUST_CHECK int account_find(const char *user, struct account *out,
			    struct err *e);

/* Takes on the account's ids for good. After a failure the caller must exit. */
MUST_CHECK int account_become(const struct account *a, struct err *e);
