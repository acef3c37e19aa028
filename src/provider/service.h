/*
 * The kinds of source that take one HTTPS request. Writing the request and
 * reading the answer are pure. Distrusts the answer.
 */
#pragma once

#include "http/msg.h"
#include "provider/job.h"

#define SERVICE_REQUEST_MAX (64 * KIB)
#define SERVICE_ANSWER_MAX                                                     \
	(8 * MIB) /* GitHub describes up to 500 repositories */

struct service_request {
	struct http_msg head; /* method, authority, target and fields */
	struct buf body;
};

struct service {
	int (*write)(const struct job *j, struct service_request *out,
		     struct err *e);
	/* json is empty unless the body is a JSON object. */
	int (*read)(struct job *j, uint16_t status, struct slice json,
		    struct err *e);
};

extern const struct service aws_service, github_service, hashicorp_service,
	oauth2_service;

/* NULL for a file or a command. */
const struct service *service_of(enum source_kind kind);
/* Fills the job from the answer of the source's service. */
MUST_CHECK int service_read(struct job *j, uint16_t status, struct slice body,
			    struct err *e);

/* Dials, confines the process, and only then speaks to the server. */
MUST_CHECK int service_fetch(struct job *j, struct err *e);

/* For those above. Aims the request at the source's URL, and returns that. */
struct url service_aim(const struct job *j, struct service_request *r,
		       struct slice method);
/* Adds a field with a copy of the value. */
void service_add(struct service_request *r, struct slice name,
		 const struct buf *value);
/* Whether s could be a token: visible ASCII, and not empty. */
bool service_is_token(struct slice s);

/*
 * A refusal that we know, by the server's word for it or else by its status. A
 * server's own text is never passed on: it may repeat what it was sent.
 */
struct refusal {
	const char *word;
	uint16_t status;
	enum err_code code;
	const char *meaning; /* NULL ends a list */
};

/* Returns -1. */
MUST_CHECK int service_refused(const struct refusal *known, uint16_t status,
			       struct slice word, struct err *e);
