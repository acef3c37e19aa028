/* Naming a server's sandboxes, and asking things of them. */
#pragma once

#include "client/api.h"

#define OPTION_FILES_ONLY                                                      \
	{                                                                      \
		"files-only", NULL, "Leave out memory and processes"           \
	}

/*
 * name is a sandbox's id, its name, or the last four or more characters of its
 * id. *path is /v1/sandboxes/ID, for the caller to free().
 */
MUST_CHECK int sandbox_find(struct api *a, const char *name, char **path,
			    struct err *e);

/* Prints its id, or for --json all of it. */
MUST_CHECK int sandbox_print(struct api *a, const char *id, struct err *e);

/* Posts body, which may be NULL, to :verb. *accepted is a new object. */
MUST_CHECK int sandbox_ask(struct api *a, const char *name, const char *verb,
			   const json_t *body, json_t **accepted,
			   struct err *e);
/* The same, but waits for the operation, and prints it for --json. */
MUST_CHECK int sandbox_act(struct api *a, const char *name, const char *verb,
			   const json_t *body, struct err *e);

/* A command's run(), which reports each failure and goes on to the next. */
int for_each_operand(const struct cli_args *args,
		     int (*act)(struct api *a, const char *name, struct err *e),
		     struct err *e);
