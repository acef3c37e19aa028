/* airlock-client: `airlock sandbox`, a client of the HTTP API. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "client/commands.h"

static const struct cli_command *const commands[] = {
	&sandbox_create_command,      &sandbox_list_command,
	&sandbox_exec_command,	      &sandbox_shell_command,
	&sandbox_cp_command,	      &sandbox_logs_command,
	&sandbox_rm_command,	      &sandbox_pause_command,
	&sandbox_suspend_command,     &sandbox_wake_command,
	&sandbox_resume_command,      &sandbox_stop_command,
	&sandbox_kill_command,	      &sandbox_start_command,
	&sandbox_restore_command,     &sandbox_checkpoint_command,
	&sandbox_schedule_command,    &sandbox_snapshots_command,
	&sandbox_rollback_command,    &sandbox_fork_command,
	&sandbox_rm_snapshot_command,
};

int main(int argc, char **argv)
{
	/* Or a socket would take the number, and be taken for the stream. */
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
			return EXIT_FAILURE;
	signal(SIGPIPE, SIG_IGN);
	return cli_main(commands, ARRAY_LEN(commands), argc, argv);
}
