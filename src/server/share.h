/*
 * What a tenant's calls hold of the server at one time, so that one tenant
 * cannot use up what all need. For any thread. A failure is the call's answer.
 */
#pragma once

#include "server/call.h"

/* Of bodies, as sent and as parsed, and of answers. */
#define SHARE_BYTES_MAX (128 * MIB)

/* Counts the call as its tenant's, once it is known whose it is. Idempotent. */
MUST_CHECK int share_join(struct call *c);
/* The call holds so much more, until it leaves. */
MUST_CHECK int share_hold(struct call *c, size_t bytes);
/*
 * The same for what it is too late to refuse. Later calls pay for the excess.
 */
void share_hold_anyway(struct call *c, size_t bytes);
void share_leave(struct call *c);
