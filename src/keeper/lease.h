/*
 * Keeps a gateway supplied with a channel to the vault, bound to the policy in
 * force. However often the gateway asks, it has one at a time, and slowly.
 */
#pragma once

#include "keeper/broker.h"

/* Embedded in its owner. */
struct lease {
	const struct context *ctx;
	struct broker *broker;
	struct vault_call *call;
	struct timer retry;
	bool granted;
	unsigned failures; /* in a row */
};

void lease_init(struct lease *l, const struct context *ctx,
		struct broker *broker);

/* For a new gateway or a new policy. Revokes what there was. */
void lease_renew(struct lease *l);
/* The gateway says that it has lost its channel. */
void lease_lost(struct lease *l);
/* Must be called as soon as the broker is detached. Idempotent. */
void lease_revoke(struct lease *l);
