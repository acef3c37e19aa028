/*
 * When each secret was last sent: the time of the empty file
 * used-1/TENANT/REFERENCE in the state folder. It is a hint for people, so no
 * failure here stops anything. Names that no secret could have are ignored.
 */
#pragma once

#include "base/slice.h"

/* A reference is a secret's name or its UUID, as a policy has it. */
void secret_use_note(int home, const char *tenant, struct slice reference);
/* In milliseconds since 1970, or 0 for never. */
int64_t secret_use_last(int home, const char *tenant, struct slice reference);
/* So that a new secret of that name starts afresh. */
void secret_use_forget(const char *home_path, const char *tenant,
		       const char *reference);
