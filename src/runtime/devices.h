/* A sandbox's /dev and /sys, which are the same on every template. */
#pragma once

#include "runtime/bind.h"

/*
 * While the host is in view: fills the empty folders dev and sys of `root`, and
 * adds to `binds` what must be mounted in them.
 */
MUST_CHECK int devices_build(int root, struct binds *binds, struct err *e);
