/*
 * What a request must pass on its head alone, before anyone asks whose it is.
 */
#pragma once

#include "server/call.h"

/* Finds the call's route and token. A failure is the call's answer. */
MUST_CHECK int gate_admit(struct call *c);

size_t route_body_max(const struct route *r);
/* For a body that has passed that. */
void gate_refuse_size(struct call *c);
