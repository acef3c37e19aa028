/*
 * A keeper lets a command have one attachment, and E2B's API any number of
 * readers and writers. A relay is that attachment, shared. For the loop. None
 * of these calls back before it returns.
 */
#pragma once

#include "sandbox/resident.h"
#include "server/call.h"

struct relay_user;

/* A user may leave in any but on_output(), and must not make another leave. */
struct relay_events {
	/* First. pid is 0 if no process could be made. */
	void (*on_started)(struct relay_user *u, uint32_t pid);
	/* For a reader. False holds the command up until relay_resume(). */
	bool (*on_output)(struct relay_user *u, enum guest_stream stream,
			  struct slice data);
	/* For a writer: what it has written is out of our hands. */
	void (*on_delivered)(struct relay_user *u);
	/* Last, with one of the two. The user has left. */
	void (*on_end)(struct relay_user *u, const struct resident_exit *exit,
		       const struct err *e);
};

/* Embedded in its owner. Leaving is harmless when it is zeroed. */
struct relay_user {
	const struct relay_events *events;
	struct relay *relay;
	LIST_ENTRY(relay_user) link;
	bool greeted, stalled, writing;
	uint64_t mark; /* where its input ends */
};

enum relay_state {
	RELAY_RESERVED, /* joining starts it, and gives all its output */
	RELAY_ATTACHED, /* as its keeper has just said */
	RELAY_DETACHED,
};

/* Gives the output of a command that runs from now on. */
void relay_join(struct relay_user *u, const struct relay_events *events,
		struct call *c, const char *session, enum relay_state state);
void relay_leave(struct relay_user *u);
void relay_resume(struct relay_user *u);

/*
 * These are for after on_started(). Unless it fails, on_delivered() follows
 * each of the first two.
 */
MUST_CHECK int relay_write(struct relay_user *u, struct slice data,
			   struct err *e);
void relay_write_end(struct relay_user *u);
void relay_resize(struct relay_user *u, uint16_t cols, uint16_t rows);
