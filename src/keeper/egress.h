/*
 * A sandbox's way out: puts policies in force, first at the vault, then at the
 * gateway and in the guest's roots. While the policy allows nothing, or a
 * resident's has no credentials, neither vault nor gateway is started before
 * the guest sends a packet.
 */
#pragma once

#include "keeper/broker.h"
#include "keeper/link.h"

struct egress;

/* None of these may free the egress. */
struct egress_ops {
	/* The first policy can have its secrets: the command may start. */
	void (*on_ready)(void *owner);
	/* The sandbox must end. */
	void (*on_failed)(void *owner, const struct err *e);
	/* The outcome of egress_replace(); e is NULL on success. */
	void (*on_replaced)(void *owner, const struct err *e);
	void (*on_finished)(void *owner);
};

/* Reads the spec's policy into ctx, and sets the vault to work on it. */
MUST_CHECK int egress_new(struct context *ctx, const struct egress_ops *ops,
			  void *owner, struct egress **out, struct err *e);
/* NULL is harmless. */
void egress_free(struct egress *g);

/* Comes before the loop runs. Both must outlive the egress, or its finish. */
void egress_start(struct egress *g, const struct runtime *rt,
		  struct link *link);
/* After that. */
struct broker *egress_broker(const struct egress *g);
/* Likewise. Ends every flow; none begins before the loop's next turn. */
void egress_interrupt(struct egress *g);
/* Pass on the link's on_trusted. */
void egress_trusted(struct egress *g);

/*
 * Only after on_ready. Supersedes one that is under way, which never reports.
 */
MUST_CHECK int egress_replace(struct egress *g, struct slice policy,
			      struct err *e);

/* Returns whether on_finished is to come. Nothing else will. */
MUST_CHECK bool egress_finish(struct egress *g);
