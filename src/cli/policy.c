/* airlock policy check, and policy schema */
#include "cli/commands.h"
#include "cli/policy_schema.h"
#include "command/policy_options.h"

static int policy_check(const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf json = buf_new(POLICY_TEXT_MAX);
	AUTO(policy_freep) struct policy *p = NULL;
	const char *path = args->operands.items[0];

	if (!policy_is_given(args, path))
		return cli_misuse(
			args,
			"nothing to check; give a FILE, --with or --allow");
	if (policy_load_options(args, path, &p, e) < 0)
		return -1;
	policy_warn(p);
	policy_warn_of_risks(p);
	policy_write_json(p, &json);
	return cli_print(&json, e);
}

const struct cli_command policy_check_command = {
	.name = "policy check",
	.operands = "[FILE]",
	.summary = "Validate a policy and print its normal form as JSON",
	.details =
		"FILE is JSON or YAML; - is standard input. --with and --allow add to it as they\n"
		"do for `airlock run`. An entry that is risky or has no effect draws a warning.\n"
		"\n"
		"Examples:\n"
		"  airlock policy check policy.yaml\n"
		"  airlock policy check --with github > policy.json",
	.options = (const struct cli_option[]){POLICY_OPTION_WITH,
					       POLICY_OPTION_ALLOW,
					       {0}},
	.max_operands = 1,
	.run = policy_check,
};

static int policy_schema(UNUSED const struct cli_args *args, struct err *e)
{
	AUTO(buf_fini) struct buf text = buf_new(sizeof(POLICY_SCHEMA));

	buf_put(&text, S(POLICY_SCHEMA));
	return cli_print(&text, e);
}

const struct cli_command policy_schema_command = {
	.name = "policy schema",
	.summary = "Print the JSON Schema of a policy, for editors",
	.run = policy_schema,
};
