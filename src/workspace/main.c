/* airlock-workspace: prepares a workspace, and writes its changes back. */
#include <signal.h>

#include "base/log.h"
#include "workspace/begin.h"
#include "workspace/commands.h"
#include "workspace/write_back.h"

enum {
	ARG_STEP = 1,
	ARG_HOME,
	ARG_ID,
	ARG_COUNT,
};

static const struct cli_command *const commands[] = {
	&workspace_list_command,
	&workspace_apply_command,
	&workspace_held_command,
	&workspace_discard_command,
};

static int serve_keeper(char **argv, struct err *e)
{
	AUTO(home_close) struct home home = {.fd = -1};
	AUTO(record_close) struct record r = RECORD_NONE;

	if (home_open_at(argv[ARG_HOME], &home, e) < 0 ||
	    record_open(&r, &home, argv[ARG_ID], e) < 0 ||
	    record_lock(&r, true, e) < 0)
		return -1;
	if (strcmp(argv[ARG_STEP], WORKSPACE_BEGIN) == 0)
		return begin(&r, e);
	return write_back_last(&r, NULL, e);
}

int main(int argc, char **argv)
{
	struct err e;

	/* A terminal that has gone must not end a write-back. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	if (argc != ARG_COUNT ||
	    (strcmp(argv[ARG_STEP], WORKSPACE_BEGIN) != 0 &&
	     strcmp(argv[ARG_STEP], WORKSPACE_END) != 0))
		return cli_main(commands, ARRAY_LEN(commands), argc, argv);
	if (serve_keeper(argv, &e) == 0)
		return 0;
	log_say("%s", e.text);
	return 1;
}
