/*
 * Builds at rest: builds/TENANT/ID in the state folder, with the tenant's
 * uploads beside them. A builder outlives the server, so its files are all that
 * is known of a build. Every function blocks, and is for the calling tenant.
 */
#pragma once

#include "image/digest.h"
#include "server/call.h"

#define BUILD_UPLOADS "uploads"

enum build_state {
	BUILD_WAITING,
	BUILD_RUNNING,
	BUILD_READY,
	BUILD_FAILED,
};

struct build_report {
	enum build_state state;
	const char *digest;	   /* when ready */
	const char *step, *reason; /* when it has failed */
};

/* Each returns a descriptor of a folder. Uploads come with no key. */
MUST_CHECK int builds_open_tenant(const struct home *home, const char *tenant,
				  struct err *e);
MUST_CHECK int builds_open_uploads(const struct home *home, const char *tenant,
				   struct err *e);

/* For these, a failure is the call's answer. */

/* Records a request, and first drops the builds and uploads of a day ago. */
MUST_CHECK int build_create(struct call *c, const char *id,
			    const json_t *request);
/* Returns the build's folder, and a new value. */
MUST_CHECK int build_open(struct call *c, const char *id, json_t **request);
/* Returns its new log, locked, unless it has begun or too many are running. */
MUST_CHECK int build_claim(struct call *c, int folder);

/* What they give lasts as long as the call. */
struct build_report build_report(struct call *c, int folder);
/* Appends its log, if it has one. */
MUST_CHECK int build_read_log(int folder, struct buf *out, struct err *e);
/* What the build of that id made; or NULL. */
const char *build_digest(struct call *c, const char *id);
/* A new object, with the id of the latest build that made each digest. */
json_t *build_ids(struct call *c);
