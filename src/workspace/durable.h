/* Has what a write-back wrote reach the disk, before its source is dropped. */
#pragma once

#include "workspace/ledger.h"

/* Each path of the ledger's that was seen, below `root`, and the root. */
MUST_CHECK int durable_make(int root, const struct ledger *l, struct err *e);
