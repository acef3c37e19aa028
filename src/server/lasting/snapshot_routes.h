/*
 * The work() of the routes for snapshots: c->sandbox's, or else the tenant's.
 */
#pragma once

#include "server/call.h"

MUST_CHECK int snapshot_routes_list(struct call *c);
MUST_CHECK int snapshot_routes_get(struct call *c);
MUST_CHECK int snapshot_routes_delete(struct call *c);
