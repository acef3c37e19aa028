/*
 * Serves the requests of wire/vault.h. Its clients have the operator's
 * authority, but their frames are checked like anyone's.
 */
#pragma once

#include "vault/cache.h"
#include "vault/peers.h"

#define VAULT_IDLE_MS 2000

struct vault {
	struct loop *loop;
	struct safe safe;
	char *key_file; /* that last unlocked it; or NULL */
	struct cache *cache;
	int lock; /* of the state folder, once held; else -1 */
	LIST_HEAD(, client) clients;
	struct timer idle; /* stops the loop */
	bool leaving;
};

/* Borrows both. Nothing on disk is touched before a client needs it. */
void vault_init(struct vault *v, struct loop *loop, const char *home,
		struct launcher *launcher);
/* Before any client: has it keep its secrets with peers, who must outlive it.
 */
void vault_join(struct vault *v, struct peers *peers);
/* Stops the loop, as soon as that can lose no refresh token. */
void vault_leave(struct vault *v);
/* Drops every client and lets go of the state folder. */
void vault_fini(struct vault *v);

/* Takes a connected socket, and closes it unless its peer is our own user. */
void vault_accept(struct vault *v, int fd);
