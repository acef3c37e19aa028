/* --workspace and --hide. */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

#define OPTION_WORKSPACE                                                                                                       \
	{                                                                                                                      \
		"workspace", "DIR[:ro|:discard]",                                                                              \
			"Work on a copy-on-write view of DIR, at /workspace; changes are filtered and written back at the end" \
	}
#define OPTION_HIDE                                                            \
	{                                                                      \
		"hide", "GLOB", "Keep matching files out of the workspace",    \
			.repeatable = true                                     \
	}

/*
 * Fills spec->workspace, and the working folder. Call it before --env and
 * --workdir are read.
 */
MUST_CHECK int workspace_from_options(const struct cli_args *args,
				      struct spec *spec, struct err *e);
