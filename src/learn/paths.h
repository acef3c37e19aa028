/* Folding the paths that a guest asked for into a few prefixes. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

#define PATHS_DEPTH_MAX 8
/* More different names than this in one place are taken to be ids. */
#define PATHS_FANOUT_MAX 8
#define PATHS_PREFIXES_MAX 24 /* from one tree */

/*
 * What follows floor in the path, up to the first id or anything that a
 * path_prefix cannot hold. The path stays under floor and this, joined. floor
 * is a prefix that the path stays under, or empty.
 */
struct slice paths_fold(struct slice path, struct slice floor);

/* A zeroed one is empty. */
struct path_tree {
	struct path_tree *first, *next; /* children; siblings */
	struct slice name;
	bool whole; /* all beneath it is covered */
};

/*
 * Adds what paths_fold() gave. *budget counts down the nodes that may still be
 * made; without any, a path is folded where the tree ends.
 */
void paths_add(struct path_tree *t, struct slice folded, struct arena *arena,
	       size_t *budget);

/* Visits each prefix, after floor. An empty one stands for every path. */
void paths_each(const struct path_tree *t, struct slice floor,
		void (*visit)(void *arg, struct slice prefix), void *arg);
