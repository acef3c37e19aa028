/*
 * Reads out of a process the pages of a private mapping that it has written.
 * The kernel knows which they are, so the rest are neither read nor faulted in.
 */
#pragma once

#include "base/err.h"

/*
 * `process` is its folder in /proc; the address and size are whole pages. They
 * go to the same offsets of `file`, which already holds what is mapped. If that
 * is nothing, `blank` keeps those that are all zero as holes.
 */
MUST_CHECK int pages_save(int process, uint64_t address, uint64_t size_bytes,
			  int file, bool blank, struct err *e);
