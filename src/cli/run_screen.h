/* Keeping secrets from going into a sandbox with its files and variables. */
#pragma once

#include "command/cli.h"
#include "sandbox/spec.h"

/* clang-format off */
#define OPTIONS_SCREEN \
	{"mask-all", NULL, \
	 "Search the whole workspace for secrets to mask, however large"}, \
	{"unmask", "GLOB", "Show these files of the workspace with their secrets", \
	 .repeatable = true}
/* clang-format on */

/*
 * Masks the secrets in the workspace, and warns of those in --env and --mount.
 * The spec must have its settings, workspace and the operator's mounts by now.
 */
MUST_CHECK int run_screen(const struct cli_args *args, struct spec *spec,
			  struct err *e);
/* The same for a command that has no OPTIONS_SCREEN, and no workspace. */
MUST_CHECK int run_warn_of_secrets(const struct cli_args *args,
				   struct spec *spec, struct err *e);
