/*
 * Writing a layer of a template: a tar archive with numeric owners. It needs no
 * library, because the guest has none. The files that it reads are untrusted.
 */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/err.h"

#define USTAR_WHITEOUT ".wh."
#define USTAR_OPAQUE ".wh..wh..opq"
#define USTAR_DEPTH_MAX 256
#define USTAR_EMPTY_SIZE 1024

/* Has the guest's export service first end every other process. */
#define USTAR_EXPORT_FINAL "final"

/* Embedded in its owner, who sets the callbacks and zeroes the rest. */
struct ustar {
	int (*write)(struct ustar *u, struct slice bytes, struct err *e);
	/* Optional: sees the same bytes, but as if every time were 0. */
	void (*fingerprint)(struct ustar *u, struct slice bytes);

	uint64_t offset;
	/* a tsearch() tree of the files that have several names */
	void *linked;
	struct arena arena;
};

void ustar_fini(struct ustar *u);

struct ustar_entry {
	const char *path; /* relative */
	mode_t mode;	  /* with its type */
	uid_t uid;
	gid_t gid;
	time_t time;
	uint64_t size;	    /* of a file, for ustar_data() to supply */
	const char *target; /* of a symbolic link; for a file, its other name */
};

struct ustar_entry ustar_entry_of(const char *path, const struct stat *st);
MUST_CHECK int ustar_header(struct ustar *u, const struct ustar_entry *entry,
			    struct err *e);
MUST_CHECK int ustar_data(struct ustar *u, struct slice data, struct err *e);
MUST_CHECK int ustar_end(struct ustar *u, struct err *e);

/* Something in a folder. */
struct ustar_node {
	int dir;
	const char *name;
	const char *path; /* from where the walk began */
	struct stat st;
	const char *target; /* of a link, if that is known already */
};

/*
 * Adds the node as that entry, with its content, its target, or as a hard link
 * to an earlier one. Devices and sockets are left out.
 */
MUST_CHECK int ustar_add(struct ustar *u, const struct ustar_node *node,
			 struct ustar_entry entry, struct err *e);

enum {
	USTAR_ENTER,
	USTAR_PASS, /* over what a folder holds */
};

/* Returns one of those, or -1. */
typedef int ustar_visit(void *owner, const struct ustar_node *n, struct err *e);

/* Visits all below dir, sorted, and follows no link. -1 ends the walk. */
MUST_CHECK int ustar_walk(int dir, ustar_visit *visit, void *owner,
			  struct err *e);

/* Whether every sandbox is given this relative path, which no layer should. */
bool ustar_leaves_out(const char *path);
