/* The policy that a command line describes. */
#pragma once

#include "cli/cli.h"

/* Rows for the options of a command that calls policy_from_options(). */
#define POLICY_OPTION_ALLOW                                                                    \
	{                                                                                      \
		"allow", "HOST[:PORT]",                                                        \
			"Allow a name, *.name, address or range; ports 80 and 443 by default", \
			.repeatable = true                                                     \
	}
#define POLICY_OPTION_WITH                                                                      \
	{                                                                                       \
		"with", "PRESET",                                                               \
			"Allow a service, such as github, and send it the secret of that name", \
			.repeatable = true                                                      \
	}

/* Appends as JSON the policy in the file, if any, with --with and --allow. */
MUST_CHECK int policy_from_options(const struct cli_args *args,
				   const char *path, struct buf *out,
				   struct err *e);
