#include "builder/commands.h"

static const struct cli_command *const commands[] = {
	&template_import_command, &template_pull_command,
	&template_build_command,  &template_list_command,
	&template_rm_command,	  &template_prune_command,
	&kernel_install_command,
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
