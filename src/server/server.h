/* What the parts of the server share. It outlives them all. */
#pragma once

#include <jansson.h>

#include "base/workers.h"
#include "sandbox/settings.h"
#include "store/db.h"

struct server {
	/* These never change, so any thread may read them. */
	const struct settings *settings;
	struct slice upstream_roots; /* PEM, from --upstream-ca */
	bool open_to_all;	     /* --no-auth */
	const char *strongest; /* of the runtimes, if there is a minimum */
	size_t tenant_calls_max;
	struct database *database;
	struct pools *pools; /* or NULL */
	struct fleet *fleet; /* or NULL */

	/* The rest are the loop's. */
	struct loop *loop;
	struct workers *workers;
	bool draining;
	void *sandboxes; /* a tsearch() tree */
	struct collector *collector;
	struct sweeper *sweeper;
	struct actions *actions;
	LIST_HEAD(, call) calls;
};

/* On a worker: one transaction on the server's database. */
MUST_CHECK int server_transact(const struct server *s, bool writes,
			       int (*work)(struct db *db, void *arg,
					   struct err *e),
			       void *arg, struct err *e);

/* Blocks until all that has been committed would survive a loss of power. */
MUST_CHECK int server_sync(const struct server *s, struct err *e);

/* A part of the server with a life of its own. Each member is optional. */
struct part {
	/* Before the first request. */
	int (*start)(struct server *s, struct err *e);
	/* Each minute, in a transaction: drops the rows that have expired. */
	int (*tidy)(struct db *db, int64_t now_ms, struct err *e);
	/* After the last call has gone, if start() was called. */
	void (*stop)(struct server *s);
};

extern const struct part admin_part;
extern const struct part data_part;
extern const struct part tasks_part;
