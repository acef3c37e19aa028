/*
 * Runs a gateway for its keeper: obeys the frames of wire/gateway.h, and takes
 * the guest's connections and lookups from the two listening sockets.
 */
#pragma once

#include "gateway/gateway.h"

struct service;

/*
 * Takes the keeper's socket and borrows the others. Stops the loop when done.
 */
MUST_CHECK struct service *service_new(struct loop *loop, int keeper, int tcp,
				       int dns);
void service_free(struct service *s);

struct gateway *service_gateway(const struct service *s);
/* Why it stopped; NULL if the keeper asked it to, or has gone. */
const struct err *service_error(const struct service *s);
