/*
 * The API's routes, as rows. The dispatcher enforces the columns, so a handler
 * sees only a request that has passed them, in up to three steps:
 *
 *	work	on a worker, in one transaction with the check of the key and
 *		the record of the Idempotency-Key; failing undoes it all
 *	slow	on that worker, after the commit: for files and large bodies
 *	then	on the loop: for keepers and streams
 *
 * A step runs unless an earlier one has failed, even if the caller has left.
 * The answer is sent after the last, unless that holds the call.
 */
#pragma once

#include "base/slice.h"

struct call;

enum route_access {
	ACCESS_NONE,   /* a row that does not say is refused */
	ACCESS_PUBLIC, /* anyone */
	ACCESS_KEY,    /* an API key, and no web page but the dashboard */
	ACCESS_ATTACH, /* the data plane: the handler checks call->bearer */

	/* E2B's, whose errors have its shapes. See server/e2b/access.h. */
	ACCESS_E2B_KEY,	 /* as ACCESS_KEY, with the key in X-API-KEY */
	ACCESS_E2B_OPEN, /* the handler checks call->bearer, or a signed URL */
	ACCESS_ENVD,	 /* the access token of call->sandbox */
	ACCESS_PORT,	 /* whoever may reach call->aim.port of call->sandbox */
};

enum route_body {
	BODY_NONE,     /* any that comes is ignored */
	BODY_JSON,     /* an object, in call->json; an empty body is {} */
	BODY_BYTES,    /* in call->body, and wiped afterwards */
	BODY_STREAMED, /* unread until then() holds the call */
};

/* For how long an Idempotency-Key, which is then required, replays. */
#define KEYED_NEVER (-1)
#define KEYED_MINUTE 60
#define KEYED_DAY 86400

#define BODY_MAX_USUAL (2 * MIB)

struct route {
	const char *method; /* or "*" */
	/*
	 * "{name}" is a segment, or what comes before its ":verb". A last
	 * "{name...}" is the rest, perhaps empty, not decoded. "/api/v1" is
	 * read as "/v1".
	 */
	const char *path; /* NULL ends a table */
	enum route_access access;
	enum route_body body;
	size_t body_max; /* if not BODY_MAX_USUAL */
	int keyed_s;
	/*
	 * A repeat of a request whose outcome was lost is refused, for a day.
	 */
	bool at_most_once;
	/* A replay runs the steps too, with call->replay set. */
	bool replays_itself;
	/* A GET whose work() changes the database; other methods may always. */
	bool writes;
	/* Served even by a server that is leaving, for work under way. */
	bool while_draining;
	/* Open before the handler runs, in call->sandbox: the tenant's {id}. */
	bool of_sandbox;
	/* Its Idempotency-Key may be left out. */
	bool key_is_optional;

	/* These three are for ACCESS_ENVD. */
	bool rpc; /* its errors are those of Connect RPC */
	bool needs_no_token;
	/* "read" or "write": a URL signed for that serves as the token. */
	const char *signed_for;

	int (*work)(struct call *c);
	int (*slow)(struct call *c);
	void (*then)(struct call *c);
};

extern const struct route meta_routes[], sandbox_routes[], operation_routes[];
extern const struct route session_routes[];
extern const struct route process_routes[];
extern const struct route file_routes[];
extern const struct route port_routes[];
extern const struct route task_routes[];
extern const struct route secret_routes[];
extern const struct route template_routes[];
extern const struct route profile_routes[];
extern const struct route report_routes[];
extern const struct route audit_routes[], allow_routes[];

/* Pages, which are no part of an API. */
extern const struct route dashboard_routes[];

/* E2B's, which our OpenAPI document leaves out. */
extern const struct route e2b_create_routes[];
extern const struct route e2b_list_routes[];
extern const struct route e2b_sandbox_routes[];
extern const struct route e2b_snapshot_routes[];
extern const struct route e2b_secret_routes[];
extern const struct route e2b_log_routes[];
extern const struct route e2b_metric_routes[];
extern const struct route e2b_template_routes[];
extern const struct route volume_routes[];
extern const struct route envd_routes[], envd_port_routes[];

static inline bool route_is_e2b(const struct route *r)
{
	return r->access >= ACCESS_E2B_KEY;
}

static inline bool route_needs_key(const struct route *r)
{
	return r->access == ACCESS_KEY || r->access == ACCESS_E2B_KEY;
}

static inline bool route_enters_sandbox(const struct route *r)
{
	return r->access == ACCESS_ENVD || r->access == ACCESS_PORT;
}

/* Every route of our own API in turn; NULL past the last. */
const struct route *route_at(size_t index);

#define ROUTE_PARAMETERS_MAX 4

struct route_match {
	const struct route *route; /* or NULL */
	bool other_method;	   /* would have matched */
	struct slice names[ROUTE_PARAMETERS_MAX], values[ROUTE_PARAMETERS_MAX];
	size_t count;
};

enum route_set {
	ROUTES_OF_SERVER = 1, /* both APIs, and envd's */
	ROUTES_OF_ENVD = 2,
	ROUTES_OF_PORTS = 4,
};

void route_find(enum route_set set, struct slice method, struct slice path,
		struct route_match *out);
