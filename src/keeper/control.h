/* The keeper's end of wire/control.h. Peers are the operator's, and bounded. */
#pragma once

#include "keeper/jobs.h"

#define CONTROL_PEERS_MAX 1024

struct control;

/* A struct resident_save that can be copied. No parent is an empty one. */
struct control_save {
	char snapshot[RESIDENT_SNAPSHOT_ID_MAX + 1];
	char parent[RESIDENT_SNAPSHOT_ID_MAX + 1];
	bool with_memory, then_end;
};

/* None of these may free the control. */
struct control_ops {
	/*
	 * One at a time. Unless it fails, it must lead to control_answer(), but
	 * not before it returns.
	 */
	int (*on_set_policy)(void *owner, struct slice policy, struct err *e);
	/* The rest are a resident's. This must lead to control_measured(). */
	void (*on_measure)(void *owner);
	/* From the loop: a watcher has asked, or the lifeline has closed. */
	void (*on_stop)(void *owner, const char *cause);
	/* Must lead to control_frozen(). A later wish replaces an earlier. */
	void (*on_freeze)(void *owner, bool frozen);
	/* One at a time. Must lead to control_saved(), once it has returned. */
	void (*on_save)(void *owner, const struct control_save *how);
	/* As spec_bind(). The first to succeed must lead to control_serve(). */
	int (*on_bind)(void *owner, struct slice binding, struct err *e);
	/* As on_set_policy and in its queue, for the body of CONTROL_ALLOW. */
	int (*on_allow)(void *owner, struct slice hosts, struct err *e);
};

/* Takes listener, from home_listen(). ops must outlive the control. */
MUST_CHECK struct control *control_new(struct loop *loop, int listener,
				       const struct control_ops *ops,
				       void *owner);
/* NULL is harmless. */
void control_free(struct control *c);

/* Takes fd, a resident's first connection. */
void control_adopt(struct control *c, int fd, bool lifeline);
void control_cut_lifeline(struct control *c);
/* For a pooled sandbox: takes watchers and bindings, and lets others wait. */
void control_await_binding(struct control *c);
/* Callers wait until this. jobs is NULL unless the keeper is resident. */
void control_serve(struct control *c, struct jobs *jobs);
/* Hangs up on all but the watchers, and forgets jobs. No callback follows. NULL
 * is harmless. */
void control_close(struct control *c);

/* Tells the watchers, and those that come later. */
void control_report(struct control *c, const struct resident_status *status);
/* Ends the request for a policy, if there is one. e is NULL on success. */
void control_answer(struct control *c, const struct err *e);
void control_measured(struct control *c, const struct resident_stats *stats);
/* These answer all who have asked for the same. e is NULL on success. */
void control_frozen(struct control *c, const struct err *e);
void control_saved(struct control *c, const struct resident_saved *saved,
		   const struct err *e);

/*
 * For when a change to the sessions would be lost: requests for one are
 * refused, and streams are not listened to.
 */
void control_fix_sessions(struct control *c, bool fixed);
