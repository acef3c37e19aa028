#include "server/commands.h"

static const struct cli_command *const commands[] = {
	&serve_command,	     &key_create_command,  &key_list_command,
	&key_set_command,    &key_revoke_command,  &key_webhook_secret_command,
	&tenant_set_command, &tenant_list_command,
};

int main(int argc, char **argv)
{
	const struct cli_command *present[ARRAY_LEN(commands)];
	size_t n = 0;

	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		if (commands[i] != NULL)
			present[n++] = commands[i];
	return cli_main(present, n, argc, argv);
}
