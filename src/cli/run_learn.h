/* `airlock run --learn`: a trial, for `airlock policy learn` to read. */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

#define OPTION_LEARN                                                                             \
	{                                                                                        \
		"learn", NULL,                                                                   \
			"Allow every public host, as a trusted trial for `airlock policy learn`" \
	}

/* With --learn, rewrites the policy, which is JSON, and sets stand-ins. */
MUST_CHECK int run_learn(const struct cli_args *args, struct spec *spec,
			 struct buf *policy, struct err *e);
