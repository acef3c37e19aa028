/*
 * A sandbox's host actions on their way to the server: only those that its spec
 * lists, within the bounds of wire/action.h, and each with an audit record.
 * Assumes that the gateway has been taken over. The request is never read here:
 * the server checks that it bears the name that was judged.
 */
#pragma once

#include "keeper/context.h"
#include "wire/channel.h"

struct actions;

/* Sends a frame of wire/gateway.h to the gateway. */
struct actions_reply {
	void (*send)(void *owner, uint8_t type, struct slice body);
	void *owner;
};

MUST_CHECK struct actions *actions_new(const struct context *ctx,
				       struct actions_reply reply);
void actions_free(struct actions *all);

/* Handles GATEWAY_ACTION. May reply before it returns. */
MUST_CHECK int actions_on_request(struct actions *all, struct frame *f,
				  struct err *e);

/* Gives up those that are under way, with a record of each and no reply. */
void actions_abandon(struct actions *all);
