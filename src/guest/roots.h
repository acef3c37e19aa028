/*
 * When the files of guest/trust.h are written. They lie among the sandbox's
 * own, which may be on their way back from a snapshot, or fill the disk. That
 * must not cost the sandbox its life, so the writing then waits.
 */
#pragma once

#include "guest/trust.h"
#include "guest/uplink.h"

struct roots {
	struct trust trust;
	struct outbox *outbox;
	struct buf bundle_due;
	struct timer retry;
	bool hold_due, may_ask;
	bool restoring; /* the caller's to set */
	bool in_use;	/* a process has been started */
};

/* Borrows the outbox and the root folder. */
void roots_init(struct roots *r, struct loop *loop, struct outbox *outbox,
		int root);
void roots_fini(struct roots *r);

/* LINK_TRUST, LINK_TRUST_LATER and LINK_TRUST_FAILED. */
MUST_CHECK int roots_give(struct roots *r, struct slice bundle, struct err *e);
MUST_CHECK int roots_promise(struct roots *r, struct err *e);
void roots_withhold(struct roots *r);

/* Asks the keeper for what it has promised, once. */
void roots_ask(struct roots *r);

/* Writes what is due, if it can: before a process starts, and after one. */
void roots_catch_up(struct roots *r);
