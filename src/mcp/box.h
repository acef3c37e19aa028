/*
 * The session's sandbox: a resident keeper that ends when we do. Each rollback
 * is a new keeper with the same spec, and so the same policy and audit log.
 */
#pragma once

#include "mcp/checkpoints.h"
#include "sandbox/resident.h"

struct box {
	struct resident keeper; /* for calls, which wait while it starts */
	struct spec *spec;
	struct checkpoints checkpoints;
	struct resident_watch *watch; /* NULL once it has ended */
	bool has_run;		      /* ever */
	struct err cause;	      /* why it has ended */

	bool restarts; /* once it has ended, from `origin` if that is not empty
			*/
	char origin[SNAPSHOT_ID_LEN + 1];
	resident_done *on_done;
	void *owner;
	struct deferred refusal;
};

/*
 * spec must outlive the box. on_done comes when the sandbox runs or has failed
 * to start. Needs box_fini() whatever the result.
 */
MUST_CHECK int box_start(struct box *b, struct loop *loop, struct spec *spec,
			 resident_done *on_done, void *owner, struct err *e);
/* Starts again, from a snapshot or for NULL afresh. One at a time. */
void box_restart(struct box *b, const char *snapshot, resident_done *on_done,
		 void *owner);
/* Ends it, and runs the loop until it has gone. No callback follows. */
void box_fini(struct box *b);
