/*
 * Asks this machine's pip, npm and apt for their indexes. A sandbox may have
 * written to the `avoided` folders, so nothing in them is run or read.
 */
#pragma once

#include "command/indexes.h"
#include "sandbox/settings.h"

/* Blocks. A tool that is missing adds nothing; one that fails is reported. */
MUST_CHECK int indexes_ask(const struct strings *avoided, struct indexes *out,
			   struct err *e);
