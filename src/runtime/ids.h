/* The host's user and group ids that a sandbox's stand for: never root's. */
#pragma once

#include "runtime/ranges.h"
#include "runtime/runtime.h"
#include "runtime/subids.h"

#define IDS_RANGE_LEN RANGE_LEN
#define IDS_NOBODY 65534

enum ids_kind {
	IDS_OWN,	 /* the caller's, and no other */
	IDS_SUBORDINATE, /* the caller's, and its subordinate ones */
	IDS_FOREIGN,	 /* none is the caller's, who is root */
};

struct ids {
	enum ids_kind kind;
	uid_t user;	/* inside: the one that commands run as */
	gid_t group;	/* and its group, where there is a whole range */
	uid_t first;	/* inside: the lowest, which the guest runs as */
	uint32_t count; /* 1, or a whole range */
	uid_t host_uid; /* what `first` is outside */
	gid_t host_gid;
	struct subids subordinate;
	uid_t caller; /* inside, among subordinate ids */
};

/* For a sandbox of the namespace runtime. */
MUST_CHECK int ids_for_sandbox(const struct runtime_shape *shape,
			       struct ids *out, struct err *e);

/* Those of a tenant's sandboxes on a template, whose user is the default. */
MUST_CHECK int ids_for_volume(const struct home *home, const char *tenant,
			      struct ids *out, struct err *e);

/* One id is enough for a VMM: the guest's are its own kernel's business. */
MUST_CHECK int ids_for_vmm(const struct runtime_shape *shape, struct ids *out,
			   struct err *e);

/*
 * Who owns the folder forms that this caller uses. For root that is a range
 * that no process ever has.
 */
struct template_owner ids_template_owner(void);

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

/* The same, with which it shows root's folder forms as the sandbox's own. */
MUST_CHECK int ids_lend_template(const struct ids *ids, struct err *e);
