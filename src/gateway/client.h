/*
 * A connection from the guest on which we are the HTTP server, behind our own
 * TLS if it came as TLS. A denied one is served too, with refusals.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/route.h"
#include "http/conn.h"

/* Takes conn, and copies the route and what has been heard on it. */
void client_start(struct gateway *g, const struct route *route,
		  struct conn *conn, struct slice heard);
