/*
 * A sandbox's workspace. The keeper opens no file of it: airlock-workspace
 * prepares it and writes it back, and the keeper only has the sandbox stand
 * still for that. Every call but the first is harmless for NULL.
 */
#pragma once

#include "keeper/archive.h"

struct workspace;

/*
 * Blocks while the mask, or a microVM's copy, is made. *out is NULL if the spec
 * has no workspace, and is to be closed even after a failure.
 */
MUST_CHECK int workspace_open(const struct context *ctx, bool by_copy,
			      struct workspace **out, struct err *e);
/* What the runtime is to mount, or NULL. */
const struct runtime_view *workspace_view(const struct workspace *w);

/*
 * Returns 1 if files are on their way in, after which on_done comes later; or
 * 0. The template is NULL for the host's.
 */
MUST_CHECK int workspace_start(struct workspace *w, struct link *link,
			       const struct template *template,
			       archive_done *on_done, void *owner,
			       struct err *e);

typedef void workspace_settled(void *owner, int status, const char *cause);

/*
 * The command has ended. If a microVM must first flush its disk, returns true
 * and calls on_settled with the same status and cause later.
 */
bool workspace_settle(struct workspace *w, workspace_settled *on_settled,
		      int status, const char *cause);

/* Nothing more will be asked of the guest. */
void workspace_hang_up(struct workspace *w);
/* Before the link is freed. */
void workspace_cancel(struct workspace *w);
/* Once the sandbox has gone: writes back, which blocks, and frees w. */
MUST_CHECK int workspace_close(struct workspace *w, struct err *e);
