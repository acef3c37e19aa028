/* The options and steps of `airlock run` that `airlock mcp` takes too. */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

/* clang-format off */
#define OPTIONS_MOUNT_AND_ENV \
	{"mount", "SRC[:DST][:rw]", \
	 "Show a host path inside, read-only unless :rw", .repeatable = true}, \
	{"env", "K=V", "Set a variable; none is inherited", .repeatable = true, \
	 .letter = 'e'}
#define OPTION_USER \
	{"user", "USER", "Run as user (the default) or root"}
#define OPTION_TEMPLATE \
	{"template", "NAME", \
	 "host (the default: this machine's /usr), or one of `airlock template list`"}
/* clang-format on */

/* Or a file of ours would take the number, and be taken for the stream. */
MUST_CHECK int run_open_streams(struct err *e);

/* Reads --mount, --env, --workdir and the operands. */
MUST_CHECK int run_read_command(const struct cli_args *args, struct spec *spec,
				struct err *e);
