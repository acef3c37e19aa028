/* airlock mcp: describes a sandbox, then becomes the server that offers it. */
#include "cli/commands.h"
#include "cli/run.h"
#include "cli/run_kept.h"
#include "cli/run_presets.h"
#include "cli/run_screen.h"
#include "command/databases.h"
#include "command/policy_options.h"
#include "command/settings_options.h"

static const struct cli_option options[] = {
	POLICY_OPTION_WITH,
	POLICY_OPTION_ALLOW,
	POLICY_OPTION_FILE,
	OPTIONS_MOUNT_AND_ENV,
	{"workdir", "DIR", "The working folder inside (default: the home)"},
	OPTION_SECRET,
	OPTION_USER,
	{"timeout", "TIME",
	 "The longest that a command may run (default: 10m)"},
	OPTION_TEMPLATE,
	OPTIONS_LIMITS,
	OPTIONS_RUNTIME,
	OPTIONS_NETWORK,
	{0},
};

static int mcp(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf policy = buf_new(POLICY_TEXT_MAX);
	AUTO(spec_fini) struct spec spec = {0};

	if (slice_eq(slice_str(cli_value(args, "policy")), S("-")))
		return cli_misuse(
			args,
			"standard input is the client's, so the policy cannot come from it");
	spec_init(&spec);
	spec.resident = true;
	spec.name = "an MCP client";
	if (run_open_streams(e) < 0 || run_take_secrets(args, &spec, e) < 0 ||
	    settings_from_options(args, &spec.settings, e) < 0 ||
	    databases_extend_settings(args, &spec.settings, e) < 0 ||
	    run_read_command(args, &spec, e) < 0 ||
	    spec_load_roots(&spec, e) < 0 ||
	    run_warn_of_secrets(args, &spec, e) < 0 ||
	    run_apply_presets(args, &spec, &policy, e) < 0)
		return -1;
	spec.policy = buf_slice(&policy);
	spec.policy_is_fixed = true;
	return spec_exec(&spec, "airlock-mcp", e);
}

const struct cli_command mcp_command = {
	.name = "mcp",
	.summary = "Offer a sandbox to an agent, by the Model Context Protocol",
	.details =
		"Speaks on standard input and output, so an agent's settings start it. The agent\n"
		"can run commands, read and write files, take checkpoints and roll back. Nothing\n"
		"gets out unless --with, --allow or --policy allows it, and no tool changes that.\n"
		"\n"
		"Example:\n"
		"  claude mcp add sandbox -- airlock mcp --with github --with packages",
	.options = options,
	.failure_status = STATUS_FAILED,
	.run = mcp,
};
