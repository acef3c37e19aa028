/*
 * A guest's connection to PostgreSQL. The guest is let in with no password, and
 * the server is logged in to as the rule says. From then on the guest's bytes
 * pass unread, and the server's are scrubbed. Distrusts both.
 */
#pragma once

#include "gateway/gateway.h"
#include "http/conn.h"

/* Takes the connection, of which `heard` has been read already. */
void postgres_start(struct gateway *g, struct conn *guest,
		    const struct endpoint *to, struct slice heard);

/* Whether these first bytes are a client's, which could be told of a denial. */
bool postgres_is_heard(struct slice heard);
