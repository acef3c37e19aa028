/* airlock-builder: the commands that make templates and the guest kernel. */
#include "builder/plan/main.h"
#include "builder/commands.h"
#include "builder/errand.h"
#include "builder/unpacker.h"
#include "image/plan.h"
#include "image/shelf.h"

static const struct cli_command *const commands[] = {
	&template_import_command, &template_pull_command,
	&template_build_command,  &template_list_command,
	&template_rm_command,	  &template_prune_command,
	&kernel_install_command,
};

int main(int argc, char **argv)
{
	if (argc == 2 && strcmp(argv[1], UNPACKER_ARGUMENT) == 0)
		return unpacker_main();
	if (argc == 2 && strcmp(argv[1], ERRAND_ARGUMENT) == 0)
		return errand_main();
	if (argc == 2 && strcmp(argv[1], PLAN_ARGUMENT) == 0)
		return plan_main();
	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
