/* The host's user and group ids that a sandbox's stand for: never root's. */
#pragma once

#include "runtime/subids.h"

enum ids_kind {
	IDS_OWN,	 /* the caller's, and no other */
	IDS_SUBORDINATE, /* the caller's as root, then its subordinate ones */
	IDS_FOREIGN,	 /* none is the caller's, who is root */
};

struct ids {
	enum ids_kind kind;
	uid_t user;	/* inside: the one that commands run as */
	uid_t first;	/* inside: the lowest, which the guest runs as */
	uint32_t count; /* 1, or a whole range */
	uid_t host_uid; /* what `first` is outside */
	gid_t host_gid;
	struct subids subordinate;
};

/* user and tenant are as in struct runtime_shape. */
MUST_CHECK int ids_choose(const char *user, const char *tenant, struct ids *out,
			  struct err *e);

/* From outside: maps all but IDS_OWN in the new user namespace of pid. */
MUST_CHECK int ids_grant(const struct ids *ids, pid_t pid, struct err *e);

/* From inside, after any ids_grant(): becomes `first`, keeping capabilities. */
MUST_CHECK int ids_assume(const struct ids *ids, struct err *e);

/*
 * For foreign ids: a user namespace with which a mount shows the files of this
 * owner as the sandbox user's. Returns its descriptor.
 */
MUST_CHECK int ids_lend(const struct ids *ids, uid_t owner, gid_t group,
			struct err *e);
