/*
 * What a name adds to a keeper's work, in the order that it comes. Every
 * function that takes a keeper is harmless if that has no name.
 */
#pragma once

#include "keeper/members.h"
#include "sandbox/kept.h"

struct keeper;

/* Whoever starts the keeper sets the first two, and zeroes the rest. */
struct keeping {
	struct kept kept; /* locked */
	int listener;	  /* its KEPT_SOCKET, until members have it */

	struct keeper *keeper;
	bool has_run;
	struct kept_record record;
	struct members *members;
	bool must_flush; /* a machine's disk, before the end */
	struct timer flush;
	int status;  /* that the sandbox is to end with, once it has */
	char *cause; /* or NULL */
};

/* Closes its descriptors. For AUTO(). */
void keeping_let_go(struct keeping *g);

/*
 * Has the settings name the template and the runtime that the kept files belong
 * to, or fails if they ask for others.
 */
MUST_CHECK int keeping_recall(struct keeper *k, struct err *e);
/* Once the runtime is prepared. */
MUST_CHECK int keeping_record(struct keeper *k, struct err *e);
/* Needs a name: admits terminals, in place of a console. */
void keeping_serve(struct keeper *k, const char *cwd,
		   void (*on_over)(void *owner, int status, const char *cause));
/* The link has closed, so nothing can be asked of the guest. */
void keeping_give_up(struct keeper *k);
/*
 * Ends the commands. If it returns true, the files are not yet safe: it will
 * itself call keeper_end() again.
 */
MUST_CHECK bool keeping_delays_end(struct keeper *k, int status,
				   const char *cause);
/* Last of all: frees the name, and then the terminals. */
void keeping_finish(struct keeper *k);
