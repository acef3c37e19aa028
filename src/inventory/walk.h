/* Looking through a folder for files that may hold secrets. Distrusts it. */
#pragma once

#include "inventory/format.h"

#define WALK_EFFORT_BRIEF 5000 /* a few milliseconds */
#define WALK_EFFORT_WHOLE 20000000

struct walk {
	/* About one for each name. The first folder is read whole regardless.
	 */
	size_t effort;
	unsigned max_depth;   /* 0 for any */
	bool follows;	      /* links to folders; only with a max_depth */
	bool enters_git;      /* for .git/config */
	enum format fallback; /* of a file whose path says nothing */
	const char *avoided;  /* a real path, or NULL */
	/* file is the real path of a regular file, perhaps far from the root.
	 */
	void (*visit)(void *arg, const char *file, enum format format);
	/* May be NULL. For a folder that we may not list or enter. */
	void (*visit_closed)(void *arg, const char *folder);
	/* May be NULL. For each name that the walk comes upon. */
	void (*visit_name)(void *arg, const char *path);
	void *arg;

	/* If something was passed over: how many levels were searched whole. */
	unsigned stopped_at;
};

/*
 * Goes level by level, but in a brief search a large folder takes turns with
 * deeper ones. root is absolute, and may be a file or absent.
 */
void walk_tree(struct walk *w, const char *root);
