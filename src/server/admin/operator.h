/*
 * What the operator's commands share. They work on server.db itself, so they
 * need no server, and a running one sees a change at its next request.
 */
#pragma once

#include <jansson.h>

#include "command/cli.h"
#include "sandbox/settings.h"
#include "store/db.h"

/* One command being carried out. */
struct errand {
	const struct cli_args *args;
	struct settings settings;
	struct arena arena;
	struct buf output; /* printed once the change is safely stored */
	void *state;	   /* the command's */
};

void errand_init(struct errand *r, const struct cli_args *args);
void errand_fini(struct errand *r);

/* Runs work, with r as its argument, in one transaction. Then prints. */
MUST_CHECK int errand_run(struct errand *r, bool writes,
			  int (*work)(struct db *db, void *r, struct err *e),
			  struct err *e);

/*
 * Prints an array of objects: one to a line if --json was given, else a table
 * of these members, which end with NULL.
 */
void errand_list(struct errand *r, const json_t *rows,
		 const char *const *columns);
