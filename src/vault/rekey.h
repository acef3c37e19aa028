/*
 * Changes the master key. The new key joins the old in their file; one
 * transaction seals everything again; and then the old key goes. The file opens
 * the store after each step, so a rotation that was cut off needs no repair,
 * and the next one finishes it. The seed stays, with all that derives from it.
 */
#pragma once

#include "base/buf.h"
#include "vault/safe.h"

/* key_file is as for safe_unlock(). Appends the answer to VAULT_REKEY. */
MUST_CHECK int rekey(struct safe *s, const char *key_file, bool keep_old,
		     struct buf *answer, struct err *e);
