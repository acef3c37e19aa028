/*
 * Requests to airlock.internal. They reach no upstream: each is read whole and
 * handed to the keeper, which decides. Distrusts the guest.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/route.h"
#include "http/session.h"
#include "wire/channel.h"

struct actions;

MUST_CHECK struct actions *actions_new(void);
void actions_free(struct actions *all);

/* Handle KEEPER_ACTION_RESULT and KEEPER_ACTION_FAILED. */
MUST_CHECK int actions_on_result(struct actions *all, struct frame *f,
				 struct err *e);
MUST_CHECK int actions_on_failed(struct actions *all, struct frame *f,
				 struct err *e);

/* Takes the stream and the head, as exchange_start() does. */
void action_start(struct gateway *g, const struct route *route,
		  struct http_stream *guest, struct http_msg *head,
		  const struct err *fault);
