/* A connection whose bytes pass unread: raw TCP, or TLS that is not opened. */
#pragma once

#include "gateway/dial.h"
#include "gateway/gateway.h"
#include "gateway/route.h"
#include "http/conn.h"

/* Whether the policy lets this route's bytes pass unread. Sets *rule if so. */
MUST_CHECK int relay_judge(const struct policy *p, const struct route *route,
			   const char **rule, struct refusal *why);

/* What has happened on the connection so far. */
struct relay_start {
	const struct route *route;
	struct conn *guest; /* taken */
	struct slice heard;
	bool guest_ended;
	int upstream; /* taken; -1 if it has yet to be dialled */
	struct peer peer;
};

/* For a route that relay_judge() has passed, and a peer that is not denied. */
void relay_start(struct gateway *g, const struct relay_start *start);
