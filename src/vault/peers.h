/*
 * A vault's store in PostgreSQL, and the news of what other vaults change in
 * it. Two airlock-stores do the talking, and see only what is sealed. Distrusts
 * both: news is only ever a reason to read the store again.
 */
#pragma once

#include "base/loop.h"
#include "store/store.h"

/* With no news for so long, the store counts as lost, and refuses every call.
 */
#define PEERS_SILENCE_MS 15000

struct peers;

/* Called from the loop. */
struct peers_handler {
	/*
	 * Of the row, only the name and the id are set. Both are NULL if
	 * anything may have changed, and when the store is lost or found again.
	 */
	void (*on_change)(void *owner, const char *tenant,
			  const struct secret_row *row);
	/* A helper has ended, and a jailed vault cannot start another. */
	void (*on_broken)(void *owner);
	void *owner;
};

/* Comes before the jail. *out is NULL if the state folder has its own store. */
MUST_CHECK int peers_start(const char *home, struct peers **out, struct err *e);
/* Returns the store, which lives until peers_free(). */
struct store *peers_attach(struct peers *p, struct loop *loop,
			   struct peers_handler handler);
/* NULL is harmless. */
void peers_free(struct peers *p);
