/*
 * Mail submission. The gateway logs in to the server, and then serves the guest
 * itself: only what it has parsed and judged goes on, written anew, one command
 * at a time. Distrusts the guest and the server.
 */
#pragma once

#include "gateway/gateway.h"
#include "gateway/refusal.h"
#include "http/conn.h"

/* Takes the connection. `heard` is what has been read of it. */
void smtp_start(struct gateway *g, struct conn *guest,
		const struct endpoint *to, struct slice heard);

/* Takes the connection, and ends it with a refusal in place of a greeting. */
void smtp_turn_away(struct conn *guest, const struct refusal *why);
