/*
 * One round of reconciling a sandbox: what its keeper has been seen to do is
 * written to the database, which says in turn what is to be done next.
 */
#pragma once

#include "sandbox/resident.h"
#include "server/fleet/fleet.h"
#include "server/server.h"
#include "server/values.h"
#include "store/sandboxes.h"

/* A keeper has one order of each kind at a time. */
enum order_kind {
	ORDER_POLICY,
	ORDER_TURN, /* a freeze, a thaw or a save */
	ORDER_KINDS,
};

struct order {
	const char *operation; /* that it serves; NULL if there is no order */
	const char *policy;
	struct resident_save save; /* if its snapshot is set; or else: */
	bool frozen;
};

struct reply {
	char operation[ID_SIZE]; /* of the last order given; or "" */
	bool has_come, failed;
	struct err cause;
	struct resident_saved saved;
};

/* What is known of one incarnation's keeper. Flags only ever become true. */
struct keeper_facts {
	int64_t incarnation;
	bool watched; /* it has been started or looked for */
	bool ran, ended;
	bool lost;		       /* it ended with its node */
	struct resident_status status; /* the last heard */
	struct reply replies[ORDER_KINDS];
};

/* What the loop knows of a sandbox. */
struct facts {
	bool unwanted;
	int64_t used_at, unused_at; /* when it last had a call, and had none */
	int64_t busy_at;	    /* when it last did what its row heeds */
	struct keeper_facts keeper;
};

/* What the loop keeps of the row, from one round to the next. */
struct outlook {
	enum sandbox_state aim;
	bool clear;    /* once its keeper runs, nothing queued would stop it */
	bool suspends; /* it is suspended, or a suspend is queued */
	unsigned heeds;
	bool foreign;	    /* another node holds it, or none */
	struct err why_not; /* unless it aims to run */
};

struct round {
	const struct server *server;
	const char *id;
	struct facts facts; /* those of the keeper may become a newer one's */

	/* The outcome. */
	bool failed; /* so nothing has changed: try again */
	bool changed;
	bool stop;	/* the keeper is to end */
	bool settled;	/* there is no keeper */
	bool postponed; /* its keeper cannot be started yet: try again */
	bool litter;	/* there may be snapshots to collect */
	const struct sandbox_row *pooled; /* postponed until it is bound */
	struct tenure tenure;
	struct outlook outlook;
	struct resident_launch launch;
	struct order orders[ORDER_KINDS];
	const struct operation_row *operations; /* all that were unfinished */
	struct sandbox_row *forks; /* whose snapshot is no longer awaited */
	struct arena arena;
	struct err error;
};

/*
 * Blocks. Starts the keeper if that is due, and says that it ended if it
 * cannot.
 */
void round_run(struct round *r);
