/*
 * A workspace's record: workspaces/ID in the state folder. Besides what
 * sandbox/workspace.h and runtime/view.h name, it holds
 *
 *   masked    the paths that were hidden or replaced, each ending in a NUL
 *   ledger    see workspace/ledger.h
 *   held      an archive of what the last write-back held back
 *   finished  nothing else is left to write back
 */
#pragma once

#include "sandbox/folder.h"
#include "sandbox/workspace.h"

#define RECORD_MASKED "masked"
#define RECORD_LEDGER "ledger"
#define RECORD_HELD "held"
#define RECORD_MASKED_MAX (64 * MIB)
/* In a kept sandbox's folder: a link that only holds the id of its record. */
#define RECORD_OF_KEPT "workspace"

struct record {
	const struct home *home;
	char id[SANDBOX_ID_LEN + 1];
	int fd, lock;
	struct workspace_terms terms;
	struct arena arena;
};

#define RECORD_NONE ((struct record){.fd = -1, .lock = -1})

/* *r starts as RECORD_NONE, and needs record_close() whatever the result. */
MUST_CHECK int record_open(struct record *r, const struct home *home,
			   const char *id, struct err *e);
/* By an id, a unique start of one, a sandbox's name, or "latest". */
MUST_CHECK int record_find(struct record *r, const struct home *home,
			   const char *word, struct err *e);
/* That of a name's last run with a workspace, or ERR_NOT_FOUND. */
MUST_CHECK int record_of_name(struct record *r, const struct home *home,
			      const char *name, struct err *e);
void record_close(struct record *r);

/* Visits each that can be opened, in the order of their ids. */
void record_each(const struct home *home,
		 void (*visit)(void *arg, struct record *r), void *arg);

bool record_has(const struct record *r, const char *name);
bool record_is_running(const struct record *r);
bool record_is_finished(const struct record *r);
/* A file with no name, for one file's content at a time. */
MUST_CHECK int record_scratch(const struct record *r, struct err *e);

/* Keeps others from changing it until it is closed. The rest need this. */
MUST_CHECK int record_lock(struct record *r, bool wait, struct err *e);
/* Keeps only what was held back; with none of that, removes the record. */
MUST_CHECK int record_finish(const struct record *r, struct err *e);
MUST_CHECK int record_remove(const struct record *r, struct err *e);
