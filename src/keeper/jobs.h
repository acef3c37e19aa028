/* A resident keeper's commands, by session, and the bounds on all together. */
#pragma once

#include "keeper/job_record.h"

#define JOBS_RESERVED_MAX 1024
#define JOBS_RECORDS_MAX 128	     /* of those that have exited */
#define JOBS_COMMANDS_MAX (32 * MIB) /* of their text */
#define JOBS_OUTPUT_MAX (32 * MIB)

struct jobs;

/* user and cwd, which may be NULL, are the defaults. All must outlive it. */
MUST_CHECK struct jobs *jobs_new(struct loop *loop, struct link *link,
				 const char *user, const char *cwd);
/* Kills every command. NULL is harmless. */
void jobs_free(struct jobs *all);

/* As job_set_watched(), for each. */
void jobs_set_watched(struct jobs *all, bool watched);
/* As job_hold(), for each, and for those that come. */
void jobs_hold(struct jobs *all, bool held);

/* The sessions, and no pipe. Restore before any other is added. */
void jobs_save(struct jobs *all, struct buf *out);
MUST_CHECK int jobs_restore(struct jobs *all, struct slice state,
			    enum job_fate fate, struct err *e);

/*
 * Commands are as resident_put_command() wrote them. Ids must rise with time.
 */
MUST_CHECK int jobs_reserve(struct jobs *all, struct slice session,
			    struct slice command, struct err *e);
/* NULL, with ERR_NOT_FOUND, if there is none. */
MUST_CHECK struct job *jobs_find(struct jobs *all, struct slice session,
				 struct err *e);
/* The first session whose id is greater, then each one's successor; or NULL. */
const struct job *jobs_after(struct jobs *all, const char *session);
const struct job *jobs_next(const struct job *j);
void jobs_drop(struct jobs *all, struct job *j);

/* Starts a session's command, unless that has been done. */
MUST_CHECK int jobs_start(struct jobs *all, struct job *j, bool read_only,
			  struct err *e);
/* Starts a command that has no session. It must be attached at once. */
MUST_CHECK int jobs_pipe(struct jobs *all, struct slice command,
			 struct job **out, struct err *e);
