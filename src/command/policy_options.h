/* The policy that a command line describes. */
#pragma once

#include "command/cli.h"
#include "policy/policy.h"

#define POLICY_HELP_ALLOW                                                      \
	"Allow a name, *.name, address or range; ports 80 and 443 by default"
#define POLICY_HELP_WITH                                                         \
	"Allow a service and send it the secret of that name: anthropic, aws, "  \
	"claude-code, codex, gemini, github[:OWNER/REPO[:read|:push=BRANCH]], "  \
	"gitlab, openai, slack or stripe. Or a database of `postgres add`. For " \
	"run and mcp, also packages"

/* Rows for the options of a command that calls the functions below. */
#define POLICY_OPTION_ALLOW                                                    \
	{                                                                      \
		"allow", "HOST[:PORT]", POLICY_HELP_ALLOW, .repeatable = true  \
	}
#define POLICY_OPTION_FILE                                                     \
	{                                                                      \
		"policy", "FILE", "A network policy, in JSON or YAML"          \
	}
#define POLICY_OPTION_WITH                                                     \
	{                                                                      \
		"with", "PRESET", POLICY_HELP_WITH, .repeatable = true         \
	}

/*
 * The policy in the file at path, with --with and --allow added. "-" is
 * standard input, and NULL no file. The second appends it as JSON, and warns of
 * its idle entries unless finding them would cause a delay.
 */
MUST_CHECK int policy_load_options(const struct cli_args *args,
				   const char *path, struct policy **out,
				   struct err *e);
MUST_CHECK int policy_from_options(const struct cli_args *args,
				   const char *path, struct buf *out,
				   struct err *e);

/* The two halves of the latter, with other presets in place of --with's. */
MUST_CHECK int policy_load_with(const struct cli_args *args, const char *path,
				struct cli_list presets, struct policy **out,
				struct err *e);
MUST_CHECK int policy_hand_over(const struct policy *p, struct buf *out,
				struct err *e);

/* Whether there is a file, a --with or an --allow. */
bool policy_is_given(const struct cli_args *args, const char *path);
/* Names on standard error each entry that will not do what it seems to. */
void policy_warn(const struct policy *p);
/* The same for each that gives more than it seems to. */
void policy_warn_of_risks(const struct policy *p);
