/* Which of the host's user and group ids a sandbox's stand for. Never root's.
 */
#pragma once

#include <sys/types.h>

#include "base/err.h"

struct ids {
	uid_t user;	/* inside: the one that commands run as */
	uid_t first;	/* inside: the lowest, which the guest runs as */
	uint32_t count; /* 1, or a whole range */
	uid_t host_uid; /* what `first` is outside */
	gid_t host_gid;
	bool foreign; /* they are not the caller's own, who is root */
};

/* user and tenant are as in struct runtime_shape. */
MUST_CHECK int ids_choose(const char *user, const char *tenant, struct ids *out,
			  struct err *e);

/* From outside: maps foreign ids in the new user namespace of pid. */
MUST_CHECK int ids_grant(const struct ids *ids, pid_t pid, struct err *e);

/* From inside, after any ids_grant(): becomes `first`, keeping capabilities. */
MUST_CHECK int ids_assume(const struct ids *ids, struct err *e);

/*
 * For foreign ids: a user namespace with which a mount shows the files of this
 * owner as the sandbox user's. Returns its descriptor.
 */
MUST_CHECK int ids_lend(const struct ids *ids, uid_t owner, gid_t group,
			struct err *e);
