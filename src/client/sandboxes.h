/* Naming a server's sandboxes. */
#pragma once

#include "client/api.h"

/*
 * name is a sandbox's id, its name, or the last four or more characters of its
 * id. *path is /v1/sandboxes/ID, for the caller to free().
 */
MUST_CHECK int sandbox_find(struct api *a, const char *name, char **path,
			    struct err *e);
