/* Carries one request to a port session's port, and its answer back. */
#pragma once

#include "server/call.h"

/* A route's work() and then(). */
MUST_CHECK int proxy_prepare(struct call *c);
void proxy_start(struct call *c);
