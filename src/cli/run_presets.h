/* What `airlock run --with` adds besides a policy: tools, and their settings.
 */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

/*
 * Appends the command line's policy as JSON. The spec must have its settings,
 * mounts, variables and command by now.
 */
MUST_CHECK int run_apply_presets(const struct cli_args *args, struct spec *spec,
				 struct buf *policy, struct err *e);
