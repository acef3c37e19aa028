/*
 * The channel to the vault, which is bound to one policy. Secrets are held only
 * while it is open: without it, we would not hear that one had been revoked.
 */
#pragma once

#include "gateway/credentials.h"
#include "gateway/gateway.h"

/* How long a request or a handshake waits for the vault. */
#define LEASE_WAIT_MS 5000

struct lease;

MUST_CHECK struct lease *lease_new(struct gateway *g);
void lease_free(struct lease *l);

/* Takes fd, in place of any earlier channel. */
void lease_attach(struct lease *l, int fd);
void lease_drop(struct lease *l);

/* Whether every secret has arrived. A review follows when they do. */
bool lease_is_ready(const struct lease *l);

/*
 * Yields the secret of a binding of any kind. *value dies when the caller's
 * callback returns. After LOAN_WAIT every activity is reviewed, and should ask
 * again; it needs no timer, for waiting in vain ends in LOAN_REFUSED.
 */
MUST_CHECK enum loan lease_borrow(struct lease *l, const struct binding *b,
				  struct slice *value, struct refusal *why);
/* The same for all of a decision's bindings, ahead of credentials_inject(). */
MUST_CHECK enum loan lease_borrow_headers(struct lease *l,
					  const struct decision *d,
					  struct refusal *why);

/*
 * For reviewing what has used a secret already. Fails if that has been removed
 * or bound elsewhere; not if it has a new value, or its source or the vault is
 * away.
 */
MUST_CHECK int lease_stands(const struct lease *l, const struct binding *b,
			    struct refusal *why);

/* For when it is ready. The answer goes to leaves_deliver(), if the lease
 * lasts. */
void lease_ask_certificate(struct lease *l, uint32_t id,
			   const struct host *host, struct slice point);

/* What to say after waiting in vain. */
void lease_explain(struct refusal *why);
