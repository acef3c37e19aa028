/*
 * Upstream sockets. The gateway has no network of its own: it asks the keeper,
 * which judges the destination again.
 */
#pragma once

#include "gateway/journal.h"
#include "gateway/refusal.h"
#include "wire/channel.h"

struct dialler;

/* Where a socket really leads, which a later policy may deny. */
struct peer {
	bool known; /* not behind a proxy or --connect-to */
	struct addr addr;
	bool tls_waived; /* by the operator, for a login */
};

/* Embedded in its owner, and zeroed while idle. */
struct dial {
	TAILQ_ENTRY(dial) link;
	struct dialler *dialler; /* set while under way */
	const struct endpoint *to;
	uint32_t id; /* 0 until the keeper has been asked */
	struct peer peer;
	/* The handler takes fd. If that is -1, `why` says why. */
	void (*on_done)(struct dial *d, int fd, const struct refusal *why);
};

MUST_CHECK struct dialler *dialler_new(struct channel *keeper,
				       struct journal *journal);
void dialler_free(struct dialler *dl);

/* Handle KEEPER_DIALLED and KEEPER_DIAL_FAILED. */
MUST_CHECK int dialler_on_dialled(struct dialler *dl, struct frame *f,
				  struct err *e);
MUST_CHECK int dialler_on_failed(struct dialler *dl, struct frame *f,
				 struct err *e);

/* `to` must last as long as the dial does. */
void dial_start(struct dial *d, struct dialler *dl, const struct endpoint *to,
		void (*on_done)(struct dial *d, int fd,
				const struct refusal *why));
void dial_cancel(struct dial *d);

/* Whether p denies the address that a finished dial reached, and why. */
MUST_CHECK bool dial_is_denied(const struct dial *d, const struct policy *p,
			       struct refusal *why);
