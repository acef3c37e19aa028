/*
 * One round of reconciling a sandbox: what its keeper has been seen to do is
 * written to the database, which says in turn what is to be done next.
 */
#pragma once

#include "sandbox/resident.h"
#include "server/server.h"
#include "server/values.h"

/* What the loop knows of a sandbox. Its flags only ever become true. */
struct facts {
	bool watched; /* its keeper has been started or looked for */
	bool unwanted;
	int64_t used_at, unused_at; /* when it last had a call, and had none */
	bool ran, ended;
	struct resident_status status; /* the last heard */
	struct {
		char operation[ID_SIZE]; /* or "" */
		bool failed;
		struct err cause;
	} update; /* the last that the keeper answered */
};

struct round {
	const struct server *server;
	const char *id;
	struct facts facts;

	/* The outcome. */
	bool failed; /* so nothing has changed: try again */
	bool changed;
	bool stop;    /* the keeper is to end */
	bool settled; /* there is no keeper, and nothing to do */
	struct resident_launch launch;
	const char *operation, *policy; /* an update to apply; or NULL */
	struct arena arena;
	struct err error;
};

/*
 * Blocks. Starts the keeper if that is due, and sets facts.ended if it cannot.
 */
void round_run(struct round *r);
