/* The certificates that we show the guest: signed by the vault, kept here. */
#pragma once

#include <openssl/types.h>

#include "gateway/gateway.h"

struct leaves;

enum leaf_state {
	LEAF_PENDING, /* a review follows when that changes */
	LEAF_READY,
	LEAF_REFUSED,
};

MUST_CHECK struct leaves *leaves_new(struct gateway *g);
void leaves_free(struct leaves *ls);

/* Asks the vault if need be. *out is borrowed until the next call here. */
enum leaf_state leaves_get(struct leaves *ls, const struct host *host,
			   X509 **out);

/* The vault's answer; empty if it refuses. */
void leaves_deliver(struct leaves *ls, uint32_t id, struct slice der);
/* The lease has ended, and with it every refusal and open request. */
void leaves_forget_requests(struct leaves *ls);
