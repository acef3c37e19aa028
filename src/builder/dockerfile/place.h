/*
 * Paths in a root: a build's context, or a template. Neither a path nor a link
 * can lead out of it.
 */
#pragma once

#include "builder/view.h"
#include "sandbox/hide.h"
#include "wire/ustar.h"

/* A folder, or else a view. */
struct root {
	int fd;
	struct view *view;
	struct hide_set hidden; /* in a folder: these are as good as absent */
};

void root_close(struct root *r);

struct place {
	char path[PATH_MAX]; /* relative, through no link; empty for the root */
	struct stat st;	     /* with a mode of 0 if nothing is there */
	const struct node *node; /* in a view */
};

/* Follows every link. The end of the path need not exist. */
MUST_CHECK int place_find(const struct root *root, const char *path,
			  struct place *out, struct err *e);
/* Opens a file for reading. Returns the descriptor. */
MUST_CHECK int place_open(const struct root *root, const struct place *file,
			  struct err *e);
/* Appends a file's content, or nothing if there is no such file. */
MUST_CHECK int place_read(const struct root *root, const char *path,
			  struct buf *out, struct err *e);

/* Visits a file, or as ustar_walk() does, all that a folder holds. */
MUST_CHECK int place_walk(const struct root *root, const struct place *p,
			  ustar_visit *visit, void *owner, struct err *e);

/* Lists the paths that a clean pattern matches, in order. */
MUST_CHECK int place_glob(const struct root *root, const char *pattern,
			  struct strings *out, struct arena *a, struct err *e);

/* Both for the caller to free(). An empty part is left out of a join. */
MUST_CHECK char *place_join(const char *folder, const char *name);
/*
 * Relative, and with no ".", ".." or empty component. *climbs, if given, tells
 * whether a ".." went above the start.
 */
MUST_CHECK char *place_clean(const char *path, bool *climbs);
