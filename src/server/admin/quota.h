/*
 * Holding a tenant to its quotas. These run in a call's transaction, and a
 * failure is the call's answer.
 */
#pragma once

#include "server/call.h"
#include "store/admin.h"

/* As `airlock tenant list`, errors and metrics call them. */
extern const char *const quota_names[QUOTAS];

/* The most secrets, profiles or snapshots that the caller's tenant may have. */
MUST_CHECK int quota_of_objects(struct call *c, enum quota which, int64_t *out);

/* Answers quota_exceeded. */
void quota_refuse(struct call *c, enum quota which, int64_t most);

/* Whether a new sandbox fits. Gives it a size where a quota needs one. */
MUST_CHECK int quota_admit(struct call *c, struct sandbox_row *row);
/* The same for one that has ended and is to start again, at the size it had. */
MUST_CHECK int quota_admit_sized(struct call *c, const struct sandbox_row *row);
