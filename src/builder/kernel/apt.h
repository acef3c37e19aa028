/* Debian's cloud kernel, through this machine's apt, which verifies it. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

/*
 * Appends the newest package. Needs no privilege, and installs nothing.
 * `scratch` is an empty folder, for the caller to remove.
 */
MUST_CHECK int apt_fetch_kernel(int scratch, struct buf *out, struct err *e);
