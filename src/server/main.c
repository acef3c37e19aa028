/* airlock-server: the API, and the commands for its keys and tenants. */
#include "server/commands.h"
#include "server/fleet/commands.h"

static const struct cli_command *const commands[] = {
	&serve_command,	     &key_create_command,  &key_list_command,
	&key_set_command,    &key_revoke_command,  &key_webhook_secret_command,
	&tenant_set_command, &tenant_list_command, &e2b_env_command,
	&node_list_command,  &node_drain_command,  &node_resume_command,
	&node_rm_command,
};

int main(int argc, char **argv)
{
	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
