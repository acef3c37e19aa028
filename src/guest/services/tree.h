/* Private to the services: changes beneath some folders, through inotify. */
#pragma once

#include "wire/service.h"

struct tree {
	/* Set by the owner before tree_open(). */
	bool recursive;
	void (*on_change)(struct tree *t, enum change_kind kind,
			  const char *path);
	/* Optional: whether a folder is of no interest. */
	bool (*skips)(struct tree *t, const char *path);
	bool arrivals_are_new; /* what is moved in is CREATED, not RENAMED */

	int fd;			 /* readable when tree_read() has work */
	struct watched *watched; /* by rising descriptor */
	size_t count, room;
	uint32_t staged_cookie;
};

MUST_CHECK int tree_open(struct tree *t, struct err *e);
void tree_close(struct tree *t);

/* Watches a file or a folder, given by its absolute path. */
MUST_CHECK int tree_add(struct tree *t, char *path, struct err *e);

/*
 * Reports what has happened up to now, without waiting. Where changes were
 * missed, the kind is CHANGE_UNKNOWN.
 */
void tree_read(struct tree *t);
