/* The steps of `airlock run` that `airlock mcp` takes too. */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

/* Or a file of ours would take the number, and be taken for the stream. */
MUST_CHECK int run_open_streams(struct err *e);

/* Reads --mount, --env, --workdir and the operands. */
MUST_CHECK int run_read_command(const struct cli_args *args, struct spec *spec,
				struct err *e);
