/* airlock: the command line. */
#include "cli/commands.h"

#define ELSEWHERE(group, helper, text)                                         \
	&(const struct cli_command)                                            \
	{                                                                      \
		group, .summary = (text), .program = (helper)                  \
	}

static const struct cli_command *const commands[] = {
	&sandbox_run_command,
	&policy_check_command,
	&policy_explain_command,
	&policy_schema_command,
	&policy_set_command,
	ELSEWHERE("policy learn", "airlock-learn",
		  "Write a policy that allows what sandboxes used"),
	ELSEWHERE("inventory", "airlock-inventory",
		  "List the secrets that an agent started here could read"),
	&secret_set_command,
	&secret_list_command,
	&secret_rm_command,
	&secret_check_command,
	&secret_grant_command,
	&secret_ungrant_command,
	&secret_grants_command,
	&secret_rotate_key_command,
	&postgres_add_command,
	&postgres_rm_command,
	&allow_command,
	&ps_command,
	&kept_list_command,
	&kept_rm_command,
	&audit_command,
	&mcp_command,
	ELSEWHERE("workspace", "airlock-workspace",
		  "Write back, review and recover a workspace's changes"),
	ELSEWHERE("template", "airlock-builder",
		  "Import, pull, build, list and remove templates"),
	ELSEWHERE("kernel", "airlock-builder",
		  "Prepare the guest kernel for microVMs"),
	ELSEWHERE("serve", "airlock-server", "Serve the HTTP API"),
	ELSEWHERE("key", "airlock-server", "Create, list and revoke API keys"),
	ELSEWHERE("tenant", "airlock-server",
		  "List tenants and set their quotas"),
	ELSEWHERE("node", "airlock-server", "List and drain a fleet's nodes"),
	ELSEWHERE("sandbox", "airlock-client", "Drive a server's sandboxes"),
	ELSEWHERE("snapshot", "airlock-snapshot",
		  "Verify, export and collect stored snapshots"),
	ELSEWHERE("store", "airlock-store",
		  "Back up, restore and move the data"),
	ELSEWHERE("e2b", "airlock-server", "Aim E2B's SDKs at this server"),
	&doctor_command,
};

int main(int argc, char **argv)
{
	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
