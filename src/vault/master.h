/* The file that holds the master key: 32 bytes, as hexadecimal or base64. */
#pragma once

#include "base/err.h"
#include "crypto/secret.h"

/*
 * ERR_NOT_FOUND if there is no such file. One that others can read is refused.
 */
MUST_CHECK int master_key_read(const char *path, struct secret **out,
			       struct err *e);

/* Makes a new key, which is on disk whole or not at all. Never replaces one. */
MUST_CHECK int master_key_create(const char *path, struct err *e);
