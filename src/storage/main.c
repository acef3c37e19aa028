/*
 * airlock-store: reaches PostgreSQL and S3 for the programs that cannot, and is
 * `airlock store`.
 */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>

#include "storage/commands.h"
#include "storage/serve.h"
#include "wire/storage.h"

static const struct cli_command *const commands[] = {
	&store_check_command,
	&store_move_command,
	&store_backup_command,
	&store_restore_command,
};

static const struct {
	const char *name;
	int (*serve)(const char *home, const char *argument);
} jobs[] = {
	{STORAGE_SECRETS, serve_secrets},
	{STORAGE_WATCH, serve_watch},
	{STORAGE_BLOBS, serve_blobs},
};

int main(int argc, char **argv)
{
	signal(SIGPIPE, SIG_IGN);
	for (size_t i = 0; argc == 4 && i < ARRAY_LEN(jobs); i++)
		if (strcmp(argv[1], jobs[i].name) == 0)
			/* It holds the stores' passwords for long. */
			return prctl(PR_SET_DUMPABLE, 0L) < 0 ||
					       prctl(PR_SET_PDEATHSIG,
						     (long)SIGKILL) < 0
				       ? EXIT_FAILURE
				       : jobs[i].serve(argv[2], argv[3]);
	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
