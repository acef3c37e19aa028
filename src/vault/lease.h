/*
 * The vault's end of a gateway's channel (wire/gateway.h). The gateway may have
 * been taken over: it can have no secret but its grant's, and it
 * can neither take more than its share of time nor hold up a change for long.
 */
#pragma once

#include "vault/cache.h"
#include "vault/grant.h"

#define LEASE_SYNC_MS 2000   /* to confirm a change, or be closed */
#define LEASE_SIGN_BURST 256 /* requests served without delay */
#define LEASE_SIGN_GAP_MS 2  /* between requests after those */

struct lease;

struct lease_handler {
	/* lease_settled() has become true. Must not free the lease. */
	void (*on_settled)(void *owner);
	void *owner;
};

/* Takes fd and grant, sends the grant's secrets, and has the rest fetched. */
MUST_CHECK struct lease *lease_new(struct loop *loop, int fd,
				   struct grant *grant, struct cache *cache,
				   struct lease_handler handler);
/* NULL is harmless. */
void lease_free(struct lease *l);

/*
 * Sends afresh each secret that the grant knows by the name or id of one of
 * these rows, a list. NULL stands for every tenant, or every row.
 */
void lease_refresh(struct lease *l, const char *tenant,
		   const struct secret_row *changed);

/* The same after a fetch, which nobody waits to have confirmed. */
void lease_deliver(struct lease *l, const char *tenant,
		   const struct secret_row *fetched);
/* Whether it is open, and its grant refers to this secret. */
bool lease_uses(const struct lease *l, const char *tenant,
		const struct secret_row *row);

/* Whether the gateway has confirmed every change, or has lost the lease. */
bool lease_settled(const struct lease *l);
