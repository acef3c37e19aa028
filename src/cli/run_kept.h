/* The options of `airlock run` for named sandboxes, for ports and for CI. */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

/* clang-format off */
#define OPTION_SECRET \
	{"secret", "NAME=env:VAR", \
	 "Take a secret from a variable, for this sandbox and in memory only", \
	 .repeatable = true}

#define OPTIONS_KEPT \
	{"name", "NAME", \
	 "Keep its files for the next run of that name, or join it if it runs"}, \
	{"publish", "[HOSTPORT:]PORT", \
	 "Carry a port of this machine's loopback to the sandbox's", \
	 .repeatable = true, .letter = 'p'}, \
	OPTION_SECRET, \
	{"fail-on-deny", NULL, "Exit with 123, not 0, if anything was denied"}
/* clang-format on */

/*
 * Reads --secret, and takes the values out of our environment. It must come
 * before any other program is started.
 */
MUST_CHECK int run_take_secrets(const struct cli_args *args, struct spec *spec,
				struct err *e);

/* Reads the others, once the rest of the spec is whole. */
MUST_CHECK int run_read_kept(const struct cli_args *args, struct spec *spec,
			     struct err *e);
