/*
 * The files that have been masked in a workspace. A sandbox can crowd the tree
 * or remove a link, so that the next search would not find them again.
 */
#pragma once

#include "base/arena.h"
#include "inventory/format.h"

struct recalled {
	struct recalled *next;
	const char *file;
	enum format format;
};

/* A zeroed one is empty. */
struct recall {
	struct recalled *first;
	bool changed;
	struct arena arena;
};

/* root is a real path. Files that are gone are left out. */
MUST_CHECK int recall_load(int home, const char *root, struct recall *out,
			   struct err *e);
/* Copies file. */
void recall_add(struct recall *r, const char *file, enum format format);
/* Writes only if it has changed. */
MUST_CHECK int recall_save(int home, const char *root, const struct recall *r,
			   struct err *e);
void recall_fini(struct recall *r);
