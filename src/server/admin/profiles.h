/*
 * Egress profiles: a tenant's named additions to its sandboxes' policies. These
 * run in a call's transaction, and a failure is the call's answer.
 */
#pragma once

#include "server/call.h"

/* Sets row->profiles, from the tenant's defaults and the call's header. */
MUST_CHECK int profiles_choose(struct call *c, struct sandbox_row *row);

/* Sets row->effective_policy, from its policy and its profiles as they are. */
MUST_CHECK int profiles_apply(struct call *c, struct sandbox_row *row);
