/*
 * Answers the guest's lookups, whichever resolver it asked, and sends nothing
 * anywhere else. A denied name gets an address too, so that the connection that
 * follows can be told why.
 */
#pragma once

#include "gateway/gateway.h"

/* Answers the datagrams that are waiting on the transparent socket. */
void lookup_serve_datagrams(struct gateway *g, int fd);
/* Takes a connection to port 53. */
void lookup_serve_stream(struct gateway *g, int fd);
