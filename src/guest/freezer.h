/*
 * Freezes every other process of a microVM with its kernel's cgroup freezer,
 * which neither they nor their parents can see. Root may have made cgroups of
 * its own, frozen some, and moved us: all is put back as it was.
 */
#pragma once

#include "base/err.h"

/* Blocks until they stand still. freezer_thaw() must follow a failure too. */
MUST_CHECK int freezer_freeze(struct err *e);
void freezer_thaw(void);
