/*
 * The keeper's end of wire/gateway.h, for one gateway after another. Assumes
 * that the gateway has been taken over: each dial is judged afresh, all that is
 * kept for it is bounded, and a frame that an honest one would not send closes
 * the channel.
 */
#pragma once

#include "keeper/context.h"

struct broker;

struct broker_ops {
	/* The gateway says that it has applied the policy in force. */
	void (*on_applied)(void *owner);
	void (*on_want_vault)(void *owner);
	/* The broker is detached. e is NULL if the gateway simply left. */
	void (*on_close)(void *owner, const struct err *e);
};

/* ops must outlive the broker. */
MUST_CHECK struct broker *broker_new(const struct context *ctx,
				     const struct broker_ops *ops, void *owner);
/* NULL is harmless. */
void broker_free(struct broker *b);

/*
 * Takes fd, the channel to a new gateway, and tells it the settings, the
 * operator's roots and then these, its predecessors' names, and the policy.
 */
void broker_attach(struct broker *b, int fd, struct slice system_roots);
/*
 * Closes the channel and abandons its dials, with a record of each. Idempotent.
 */
void broker_detach(struct broker *b);

/*
 * What the next keeper's gateways must know: the hosts that may have had a
 * secret, and for a guest that remembers addresses, the names behind those.
 * Restore before the first gateway is attached.
 */
void broker_save(const struct broker *b, struct buf *out);
MUST_CHECK int broker_restore(struct broker *b, struct slice state,
			      bool with_names, struct err *e);

/* These need an attached gateway. broker_send_vault() takes fd, a lease. */
bool broker_is_backed_up(const struct broker *b);
void broker_send_policy(struct broker *b);
void broker_send_vault(struct broker *b, int fd);
void broker_send_finish(struct broker *b);
