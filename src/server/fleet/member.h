/* What the parts of server/fleet share. */
#pragma once

#include <openssl/types.h>
#include <stdatomic.h>
#include <string.h>

#include "sandbox/node_lease.h"
#include "server/fleet/fleet.h"
#include "store/nodes.h"

#define NODE_NUMBER_DIGITS 4 /* hexadecimal, at the end of a marked id */

struct fleet {
	/* These do not change once it has joined. */
	struct server *server;
	struct node_row self; /* with no term and no number */
	SSL_CTX *tls;
	struct arena arena;
	struct pulse *pulse;

	/* For any thread. */
	atomic_bool draining; /* as the database last said */
	atomic_bool leaving, senior;
	atomic_int number;

	/* The loop's. */
	struct listener *door;
	struct steward *steward;
	bool emptied; /* it is leaving, and runs nothing */
	size_t vettings;
	LIST_HEAD(, relay_link) links;
	size_t idle_links;
};

/* Not by its name, which another may have taken while it was cut off. */
static inline bool fleet_is_self(const struct fleet *f,
				 const struct node_row *node)
{
	return strcmp(node->fingerprint, f->self.fingerprint) == 0;
}

/* Whether it is stopping, and not to be back in time for its sandboxes. */
static inline bool fleet_is_departing(const struct fleet *f)
{
	return f->leaving && f->server->settings->node_drain_ms > 0;
}

/* Whether its sandboxes are to go elsewhere. */
static inline bool fleet_is_emptying(const struct fleet *f)
{
	return f->draining || fleet_is_departing(f);
}
