/*
 * A trust store for Java, written without a JDK: PKCS #12 (RFC 7292) with no
 * encryption and no MAC, which opens under any password or none.
 */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define KEYSTORE_MAX (8 * MIB)

/* Appends a store of the certificates in a PEM bundle. */
MUST_CHECK int keystore_write(struct buf *out, struct slice bundle,
			      struct err *e);
