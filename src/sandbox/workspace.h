/*
 * What the operator asks of a workspace, and the record that its keeper leaves
 * for airlock-workspace. That is workspaces/ID in the state folder, which
 * outlasts the sandbox until nothing in it is wanted. The keeper holds a lock
 * on the folder for as long as it lives.
 */
#pragma once

#include "base/reader.h"
#include "sandbox/settings.h"

#define WORKSPACE_PROGRAM "airlock-workspace"
/* What a keeper calls it with, before the state folder and the id. */
#define WORKSPACE_BEGIN "--begin"
#define WORKSPACE_END "--end"

#define WORKSPACES "workspaces"
#define WORKSPACE_TERMS "terms"
#define WORKSPACE_COPY "copy" /* an archive, for a microVM to start from */
/* An archive of what a named sandbox held back, until it is back inside. */
#define WORKSPACE_CARRIED "carried"
#define WORKSPACE_DISK "disk" /* a second name for a microVM's */
/*
 * Made before the first command. The sandbox stands still from the keeper's
 * byte until the caller hangs up.
 */
#define WORKSPACE_SOCKET "still.sock"

enum workspace_mode {
	WORKSPACE_WRITE_BACK,
	WORKSPACE_READ_ONLY,
	WORKSPACE_DISCARD,
};

struct workspace_stand_in {
	const char *path;
	struct slice content;
	const struct workspace_stand_in *next;
};

struct workspace_terms {
	const char *path; /* absolute, with no links; NULL if there is none */
	enum workspace_mode mode;
	struct strings globs; /* of --hide */
	struct strings masks; /* of workspace_hide() */
	const struct workspace_stand_in *stand_ins;
	const char *user_home;	    /* what ~ means to git, or NULL */
	struct strings git_configs; /* the user's and the machine's */
	struct strings
		repositories; /* folders in it that may be, or hold, one */

	/* The keeper adds these. */
	const char *name; /* the sandbox's, or NULL */
	bool by_copy;
	uint64_t inode, started_ns;
};

/*
 * Keep a path out of the view, or show a regular file with other bytes, which
 * are stored and so must hold no secret. Neither is ever written back or
 * removed. Paths are absolute and have no links; those outside the workspace
 * are passed over. Both copy their arguments.
 */
void workspace_hide(struct workspace_terms *t, struct arena *arena,
		    const char *path);
void workspace_replace(struct workspace_terms *t, struct arena *arena,
		       const char *path, struct slice content);

/* Whether anything becomes of what the sandbox writes, once it has ended. */
bool workspace_outlasts(const struct workspace_terms *t);

void workspace_terms_put(struct buf *out, const struct workspace_terms *t);
void workspace_terms_get(struct reader *in, struct arena *arena,
			 struct workspace_terms *t);

/* WORKSPACE_TERMS in a record. ERR_NOT_FOUND if it has none yet. */
MUST_CHECK int workspace_terms_write(int record,
				     const struct workspace_terms *t,
				     struct err *e);
MUST_CHECK int workspace_terms_read(int record, struct arena *arena,
				    struct workspace_terms *t, struct err *e);
