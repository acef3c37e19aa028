/* airlock-snapshot: seals and opens snapshots, and is `airlock snapshot`. */
#include "snapshot/serve.h"
#include "wire/snapshot.h"

static const struct cli_command *const commands[] = {
	&snapshot_list_command,	   &snapshot_verify_command,
	&snapshot_export_command,  &snapshot_rm_command,
	&snapshot_collect_command,
};

int main(int argc, char **argv)
{
	if (argc == 3 && strcmp(argv[1], SNAPSHOT_CALL) == 0)
		return serve_call(argv[2]);
	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
