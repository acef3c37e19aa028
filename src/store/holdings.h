/*
 * Which node holds each sandbox of a fleet. Only its holder runs it or carries
 * out its operations. A holding belongs to a term of the node's lease, and
 * passes to another only while it has no keeper or once that term is over.
 * Call these inside a transaction. Whatever is read lives in the arena.
 */
#pragma once

#include "store/sandboxes.h"

struct holding {
	const char *term; /* NULL while it awaits a holder */
	bool awake;	  /* it counts against its holder's capacity */
	bool lost;	  /* its keeper went with an earlier holder */
};

MUST_CHECK int holding_insert(struct db *db, const char *id, const char *term,
			      int64_t memory_mib, struct err *e);
/* Where there is none, *out is zeroed. */
MUST_CHECK int holding_get(struct db *db, const char *id, struct arena *a,
			   struct holding *out, struct err *e);
/* Returns 0 if a keeper may be running it, else 1. */
MUST_CHECK int holding_move(struct db *db, const char *id, const char *term,
			    struct err *e);
/* Its holder has seen to any loss. */
MUST_CHECK int holding_settle(struct db *db, const char *id, bool awake,
			      struct err *e);
/* For a term that is over. */
MUST_CHECK int holdings_orphan(struct db *db, const char *term, struct err *e);

/*
 * Takes in what a server without a fleet has left. *running is how many of
 * those have a keeper, which no lease binds.
 */
MUST_CHECK int holdings_take_in(struct db *db, int64_t *running, struct err *e);
MUST_CHECK int holdings_clear(struct db *db, struct err *e);

struct holdings_count {
	int64_t all, running;
};

MUST_CHECK int holdings_count(struct db *db, const char *term,
			      struct holdings_count *out, struct err *e);

/* The rows of these lists have only `id` and `ephemeral`. */

/* As sandbox_row_active() and sandbox_row_due(), of one term. */
MUST_CHECK int holdings_active(struct db *db, const char *term, struct arena *a,
			       struct sandbox_row **out, struct err *e);
MUST_CHECK int holdings_due(struct db *db, const char *term, int64_t now,
			    struct arena *a, struct sandbox_row **out,
			    struct err *e);
/* Some that are lost, or have an unfinished operation. */
MUST_CHECK int holdings_pending(struct db *db, const char *term,
				struct arena *a, struct sandbox_row **out,
				struct err *e);
/* Some that have no holder; those that are awake first. */
MUST_CHECK int holdings_orphaned(struct db *db, struct arena *a,
				 struct sandbox_row **out, struct err *e);
/*
 * The next for a drain: some with no keeper, and a few with one, among which
 * any that are being suspended. None whose suspend has failed since that time.
 */
MUST_CHECK int holdings_to_drain(struct db *db, const char *term,
				 int64_t failed_since, struct arena *a,
				 struct sandbox_row **out, struct err *e);
