/*
 * --publish: carries connections from ports on the host's loopback to the
 * guest's "connect" service. Distrusts both ends, and reads neither's bytes.
 */
#pragma once

#include "keeper/context.h"
#include "keeper/link.h"

/* Of all ports together. Further callers wait in the listeners' backlogs. */
#define PUBLISH_CONNECTIONS_MAX 128

struct publisher;

/* Takes the spec's ports on the host. *out stays NULL if it has none. */
MUST_CHECK int publisher_new(const struct context *ctx, struct publisher **out,
			     struct err *e);
/* Says where they are, and starts accepting. NULL is harmless to both. */
void publisher_start(struct publisher *p, struct link *link);
/* Comes before link_free(). */
void publisher_free(struct publisher *p);
