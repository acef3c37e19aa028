/*
 * Keeps one gateway process running. It inherits only the sandbox's listeners
 * and its channel. One that dies, misbehaves or does not apply a policy in time
 * is killed and replaced; meanwhile packets wait on the listeners.
 */
#pragma once

#include "keeper/broker.h"

struct supervisor;

struct supervisor_ops {
	/* supervisor_is_settled() may have become true. */
	void (*on_settled)(void *owner);
	/* No gateway can be started. Nothing more will be tried. */
	void (*on_failed)(void *owner, const struct err *e);
	void (*on_finished)(void *owner);
};

/* Starts nothing yet. ops and both sockets must outlive it. */
MUST_CHECK struct supervisor *supervisor_new(const struct context *ctx,
					     int tcp_listener, int dns_socket,
					     const struct supervisor_ops *ops,
					     void *owner);
/* Kills the gateway and waits for it. NULL is harmless. */
void supervisor_free(struct supervisor *s);

/* The same for all its gateways. */
struct broker *supervisor_broker(const struct supervisor *s);

/* Idempotent. */
void supervisor_start(struct supervisor *s);
bool supervisor_is_started(const struct supervisor *s);

/* Kills the gateway, if one runs. Another starts in the next turn. */
void supervisor_interrupt(struct supervisor *s);

void supervisor_policy_changed(struct supervisor *s);
/* Whether no gateway is working by an older policy than the one in force. */
bool supervisor_is_settled(const struct supervisor *s);

/*
 * For when the guest has gone. Returns false if a gateway has nothing left to
 * do; otherwise on_finished follows within a few seconds, and nothing else
 * does.
 */
MUST_CHECK bool supervisor_finish(struct supervisor *s);
