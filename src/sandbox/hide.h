/* Which of the host's files no sandbox may see, by a mount or in a template. */
#pragma once

#include <sys/stat.h>

#include "sandbox/settings.h"

/*
 * Lists the state folder, the files that it only links to, and each master key
 * that is or has been in use. *out starts zeroed, and lives in the arena.
 */
MUST_CHECK int hide_list(const struct settings *s, struct arena *arena,
			 struct strings *out, struct err *e);

/* The same by device and inode, which no link or bind mount disguises. */
struct hide_set {
	struct stat *files;
	size_t count;
};

/* *out starts zeroed, and needs hide_set_fini() even after a failure. */
MUST_CHECK int hide_set_init(struct hide_set *out, const struct settings *s,
			     struct err *e);
void hide_set_fini(struct hide_set *h);

/* Ask of each file and folder in a walk; enter no folder that it has. */
bool hide_set_has(const struct hide_set *h, const struct stat *st);

/* Ask of the open folder where a walk starts: is it one of them, or in one? */
bool hide_set_holds(const struct hide_set *h, int folder);
