/*
 * One request and its response. Whatever the version and the way in, this is
 * the only path to an upstream's HTTP, and it asks policy_decide() just before
 * it sends.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/route.h"
#include "http/session.h"

/* Takes the stream and the head, as on_request() gives them. The route must
 * last as long as the stream does. */
void exchange_start(struct gateway *g, const struct route *route,
		    struct http_stream *guest, struct http_msg *head,
		    const struct err *fault);
