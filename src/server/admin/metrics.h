/*
 * GET /metrics, in Prometheus' text format. A key sees its own tenant's series.
 */
#pragma once

#include "server/call.h"

/*
 * The route's steps: what the database knows, and then what the loop counted.
 */
MUST_CHECK int metrics_gather(struct call *c);
void metrics_answer(struct call *c);

void metrics_stop(void);
