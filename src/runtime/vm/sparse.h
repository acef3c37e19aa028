/* Files that are mostly holes: a machine's disk and its memory. */
#pragma once

#include "base/cdefs.h"

/*
 * Makes `to`, which is empty, the first size_bytes of `from`: by sharing its
 * blocks where the file system can, and otherwise by copying all but its holes.
 * A VMM may be changing `from`. Returns -1 and errno.
 */
MUST_CHECK int sparse_copy(int from, int to, uint64_t size_bytes);
