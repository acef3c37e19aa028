/*
 * The host paths that no sandbox may see. One folder can be mounted in several
 * places, so each is known by every path that leads to it.
 */
#pragma once

#include "runtime/mount_table.h"

struct hidden_path {
	char *path;   /* absolute, with no links */
	bool missing; /* may yet be made, so it cannot be covered */
};

struct hidden {
	struct hidden_path *paths;
	size_t count;
};

/* Adds path and its aliases. *h starts zeroed, and needs hidden_fini(). */
MUST_CHECK int hidden_add(struct hidden *h, const char *path,
			  const struct mount_table *table, struct err *e);
void hidden_fini(struct hidden *h);

/* Adds a copy of this one path, which must be normal. */
void hidden_append(struct hidden *h, const char *path, bool missing);
/* Whether a normal path is one of them, or lies below one. */
bool hidden_holds(const struct hidden *h, const char *path);
