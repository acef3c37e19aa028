/*
 * The channel to the vault, which is bound to one policy. Secrets are held only
 * while it is open: without it, we would not hear that one had been revoked.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/refusal.h"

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

/* For when it is. The answer goes to leaves_deliver(), if the lease lasts. */
void lease_ask_certificate(struct lease *l, uint32_t id,
			   const struct host *host, struct slice point);

/* What to say after waiting in vain. */
void lease_explain(struct refusal *why);
