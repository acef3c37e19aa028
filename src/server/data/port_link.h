/*
 * A TCP connection to a port on a sandbox's loopback, as a struct conn. For the
 * loop. Distrusts the guest.
 */
#pragma once

#include "http/conn.h"
#include "server/data/service.h"

struct port_link;

struct port_link_ops {
	/* At most once. The owner takes the connection. */
	void (*on_open)(void *owner, struct conn *c);
	/* Before or after that. The connection has not ended of itself. */
	void (*on_failure)(void *owner, const struct service_failure *f);
};

/* For a sandbox that runs. Never calls back before it returns. */
MUST_CHECK struct port_link *
port_link_new(struct server *s, const char *sandbox_id, uint16_t port,
	      const struct port_link_ops *ops, void *owner);
/* At any time, in a callback too. Drops what is under way. NULL is harmless. */
void port_link_free(struct port_link *l);
