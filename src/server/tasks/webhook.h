/*
 * Sends one message to an application and reads its answer, signed as the
 * Standard Webhooks specification has it. It is sent at most once, and no
 * redirect is followed. Distrusts the URL and whatever answers there.
 */
#pragma once

#include "base/url.h"
#include "http/single.h"
#include "server/server.h"

/* Neither quotes the path or the query, which may be a credential. */
MUST_CHECK int webhook_url_parse(struct slice text, struct url *out,
				 struct err *e);
MUST_CHECK int webhook_url_check(const char *text, struct err *e);

struct webhooks;
struct webhook;

MUST_CHECK struct webhooks *webhooks_new(const struct server *s);
/* Free its webhooks first. */
void webhooks_free(struct webhooks *all);

struct webhook_message {
	struct url url;
	bool trusted; /* the URL is the operator's: no guardrail applies */
	const char *tenant, *key_id; /* whose secret signs */
	const char *id;
	struct slice body;
};

/*
 * What m points to must outlive the webhook. on_answer runs once, from the
 * loop, and may free it. There is no deadline but the owner's. An error of
 * ERR_DENIED is a guardrail's, and a body is at most ACTION_RESULT_MAX.
 */
MUST_CHECK struct webhook *
webhook_send(struct webhooks *all, const struct webhook_message *m,
	     void (*on_answer)(void *owner, const struct single_answer *a),
	     void *owner);
/* Cancels it if it is under way. NULL is harmless. */
void webhook_free(struct webhook *w);
