/* What a sandbox uses. Each is a route's then(). */
#pragma once

#include "server/call.h"

void stats_once(struct call *c);
void stats_stream(struct call *c);
