/* Users and groups by name, in a template's own files, which are untrusted. */
#pragma once

#include <sys/types.h>

#include "builder/dockerfile/place.h"

struct owner {
	uid_t uid;
	gid_t gid;
};

/*
 * Reads USER[:GROUP], each a name or a number, in the template. With
 * no group it is the user's own, or else the user's number.
 */
MUST_CHECK int owner_find(const struct root *root, const char *text,
			  struct owner *out, struct err *e);

bool owner_has_account(const struct root *root, const char *uid);
