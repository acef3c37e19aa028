/*
 * The vault's end of a gateway's channel (wire/gateway.h). The gateway may have
 * been taken over: it cannot ask for a secret, only be sent its grant's, and it
 * can neither take more than its share of time nor hold up a change for long.
 */
#pragma once

#include "base/loop.h"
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

/* Takes fd and grant, and sends the grant's secrets. */
MUST_CHECK struct lease *lease_new(struct loop *loop, int fd,
				   struct grant *grant,
				   struct lease_handler handler);
/* NULL is harmless. */
void lease_free(struct lease *l);

/*
 * Sends afresh each secret that the grant knows by the name or id of one of
 * these rows, a list.
 */
void lease_refresh(struct lease *l, const char *tenant,
		   const struct secret_row *changed);

/* Whether the gateway has confirmed every change, or has lost the lease. */
bool lease_settled(const struct lease *l);
