/*
 * Host files and folders that appear in a sandbox. Each is copied as a detached
 * tree of mounts while the host is in view, and attached once it no longer is,
 * so that no link on the way to a target can lead back there. Whatever lies in
 * a source may have been put there by an earlier sandbox.
 */
#pragma once

#include <sys/stat.h>

#include "runtime/hidden.h"
#include "runtime/ids.h"

enum bind_flag {
	BIND_WRITABLE = 1,
	BIND_DEVICE = 2,
	BIND_OPTIONAL = 4, /* left out if the host lacks it */
	BIND_VOLUME = 8,   /* in the state folder, and already the sandbox's */
	/* Its target is among an earlier run's files, and so is never a link.
	 */
	BIND_ON_KEPT = 64,
};

struct bind {
	char *source; /* with no links */
	char *target; /* normal */
	unsigned flags;
	int tree;	/* or -1 */
	struct stat st; /* of the source, once tree is open */
};

/* Kept so that a target comes after any that holds it. Starts zeroed. */
struct binds {
	struct bind *items;
	size_t count;
};

MUST_CHECK int binds_add(struct binds *list, const char *source,
			 const char *target, unsigned flags, struct err *e);
/* Takes over a mount that is attached nowhere. `what` is for errors. */
void binds_add_tree(struct binds *list, int tree, const char *what,
		    const char *target);
void binds_fini(struct binds *list);

/* Needs CAP_SYS_ADMIN over the caller's mounts. Harmless if already open. */
MUST_CHECK int bind_open(struct bind *b, struct err *e);

/*
 * Gives the sandbox's user the rights of the source's owner, unless that would
 * show root's private files to one that reads well enough without them. For
 * foreign ids, from outside. After a failure the tree is as it was.
 */
MUST_CHECK int bind_lend(struct bind *b, const struct ids *ids, struct err *e);

/* Has the open tree show its owners through a user namespace's map. */
MUST_CHECK int bind_map_ids(const struct bind *b, int namespace, struct err *e);

/* Attaches the open tree to a target of ours in the working folder. */
MUST_CHECK int bind_attach_here(const struct bind *b, struct err *e);

/* A read-only copy of a mount that is attached nowhere, so has no "..". */
MUST_CHECK int bind_detached(const char *path, struct err *e);

/* In the new root: attaches the open tree and covers what must be hidden. */
MUST_CHECK int bind_attach(const struct bind *b, const struct hidden *hidden,
			   struct err *e);

/* In the new root: makes path read-only, or puts nothing in its place. */
MUST_CHECK int bind_freeze(const char *path, struct err *e);
MUST_CHECK int bind_cover(const char *path, struct err *e);
