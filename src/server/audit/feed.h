/*
 * Audit records as server-sent events, as they are written: those of
 * c->sandbox, or with none, of every sandbox that the caller may use.
 */
#pragma once

#include "server/audit/query.h"

/* Before then(). A failure is the call's answer. */
MUST_CHECK int audit_feed_plan(struct call *c, const struct audit_query *q);
/* For then(). Does nothing unless a feed was planned. */
void audit_feed_start(struct call *c);
