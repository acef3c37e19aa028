#include "builder/commands.h"
#include "builder/errand.h"
#include "builder/unpacker.h"
#include "image/shelf.h"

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

	if (argc == 2 && strcmp(argv[1], UNPACKER_ARGUMENT) == 0)
		return unpacker_main();
	if (argc == 2 && strcmp(argv[1], ERRAND_ARGUMENT) == 0)
		return errand_main();
	for (size_t i = 0; i < ARRAY_LEN(commands); i++)
		if (commands[i] != NULL)
			present[n++] = commands[i];
	return cli_main(present, n, argc, argv);
}
