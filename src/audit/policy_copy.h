/* The policy that a log's records were judged by, kept beside the log. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define AUDIT_FILE_POLICY "audit.policy.json"

/* Replaces the copy in the folder dir, whole or not at all. */
MUST_CHECK int audit_policy_save(int dir, struct slice json, struct err *e);
/* Appends it, or nothing if there is none. */
MUST_CHECK int audit_policy_load(int dir, struct buf *out, struct err *e);
