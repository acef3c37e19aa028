/* airlock run: describes a sandbox, then becomes its keeper. */
#include <fcntl.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/run.h"
#include "cli/run_kept.h"
#include "cli/run_learn.h"
#include "cli/run_presets.h"
#include "cli/run_screen.h"
#include "cli/workspace_options.h"
#include "command/databases.h"
#include "command/policy_options.h"
#include "command/settings_options.h"
#include "policy/policy.h"
#include "sandbox/spec.h"

static const struct cli_option options[] = {
	POLICY_OPTION_WITH,
	POLICY_OPTION_ALLOW,
	POLICY_OPTION_FILE,
	OPTION_LEARN,
	OPTION_WORKSPACE,
	OPTION_HIDE,
	OPTIONS_SCREEN,
	OPTIONS_MOUNT_AND_ENV,
	{"workdir", "DIR",
	 "The working folder inside (default: the workspace, or else the home)"},
	OPTIONS_KEPT,
	OPTION_USER,
	{"timeout", "TIME", "End the command after this long, such as 30s"},
	OPTION_TEMPLATE,
	OPTIONS_LIMITS,
	OPTIONS_RUNTIME,
	OPTIONS_NETWORK,
	{0},
};

int run_open_streams(struct err *e)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return err_sys(e, "open /dev/null");
	return 0;
}

int run_read_command(const struct cli_args *args, struct spec *spec,
		     struct err *e)
{
	struct cli_list mounts = cli_values(args, "mount");
	struct cli_list env = cli_values(args, "env");

	for (size_t i = 0; i < mounts.count; i++)
		if (spec_add_mount(spec, mounts.items[i], e) < 0)
			return err_wrap(e, "--mount");
	for (size_t i = 0; i < env.count; i++)
		if (spec_add_env(spec, env.items[i], e) < 0)
			return err_wrap(e, "--env");
	for (size_t i = 0; i < args->operands.count; i++)
		strings_add(&spec->argv, &spec->arena,
			    slice_str(args->operands.items[i]));
	if (cli_flag(args, "workdir"))
		spec->workdir = cli_value(args, "workdir");
	if (spec->workdir != NULL && spec->workdir[0] != '/')
		return err_set(
			e, ERR_INVALID,
			"--workdir: give an absolute path inside the sandbox");
	return 0;
}

static int run(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf policy = buf_new(POLICY_TEXT_MAX);
	AUTO(spec_fini) struct spec spec = {0};

	spec_init(&spec);
	if (run_open_streams(e) < 0 || run_take_secrets(args, &spec, e) < 0 ||
	    workspace_from_options(args, &spec, e) < 0 ||
	    settings_from_options(args, &spec.settings, e) < 0 ||
	    databases_extend_settings(args, &spec.settings, e) < 0 ||
	    run_read_command(args, &spec, e) < 0 ||
	    spec_load_roots(&spec, e) < 0 || run_screen(args, &spec, e) < 0 ||
	    run_apply_presets(args, &spec, &policy, e) < 0 ||
	    run_learn(args, &spec, &policy, e) < 0)
		return -1;
	spec.policy = buf_slice(&policy);
	if (run_read_kept(args, &spec, e) < 0)
		return -1;
	return spec_exec(&spec, SPEC_KEEPER, e);
}

const struct cli_command sandbox_run_command = {
	.name = "run",
	.operands = "-- CMD [ARG...]",
	.summary = "Run a command in a new sandbox",
	.details =
		"Nothing gets out unless --with, --allow or --policy allows it.\n"
		"\n"
		"Examples:\n"
		"  airlock run --with github -- curl https://api.github.com/user\n"
		"  airlock run --mount .:/src:rw --workdir /src --timeout 5m -- make test\n"
		"\n"
		"The options from --user to --master-key-file may also be set by a variable\n"
		"(AIRLOCK_DNS_POOL) or in $AIRLOCK_HOME/config.yaml (dns_pool).\n"
		"\n"
		"The exit status is the command's (128+n for signal n), or 123 for a denial\n"
		"under --fail-on-deny, 124 at the timeout, 125 if airlock failed, 126 if CMD\n"
		"cannot be executed, 127 if it is not found.",
	.options = options,
	.min_operands = 1,
	.max_operands = CLI_UNLIMITED,
	.wraps_command = true,
	.failure_status = STATUS_FAILED,
	.run = run,
};
