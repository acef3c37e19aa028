/* airlock sandbox pause, suspend, wake, stop, start, restore, rollback, fork */
#include <unistd.h>

#include "base/log.h"
#include "base/mem.h"
#include "client/commands.h"
#include "client/sandboxes.h"

#define FORKS_MAX 100
#define FORK_POLL_US 50000
#define SANDBOX_HELP "SANDBOX is an id, the end of one, or a name."

static int change_one(struct api *a, const char *name, struct err *e)
{
	const char *verb = strchr(a->args->command->name, ' ') + 1;

	return sandbox_act(a, name, verb, NULL, e);
}

static int change(const struct cli_args *args, struct err *e)
{
	return for_each_operand(args, change_one, e);
}

/* The command has the name of the API's verb. */
#define CHANGE(verb, what, more)                                               \
	const struct cli_command sandbox_##verb##_command = {                  \
		.name = "sandbox " #verb,                                      \
		.operands = "SANDBOX...",                                      \
		.summary = (what),                                             \
		.details = more "\n" SANDBOX_HELP,                             \
		.options = change_options,                                     \
		.min_operands = 1,                                             \
		.max_operands = CLI_UNLIMITED,                                 \
		.run = change,                                                 \
	}

static const struct cli_option change_options[] = {
	OPTION_JSON("each operation"),
	OPTIONS_SERVER,
	{0},
};

CHANGE(pause, "Freeze sandboxes, which stay in memory", "`wake` undoes it.");
CHANGE(suspend, "Save sandboxes to disk, and free their memory",
       "`wake` undoes it. On the namespace runtime only files are saved.");
CHANGE(wake, "Let paused or suspended sandboxes run on",
       "One that has been stopped needs `start`.");
CHANGE(stop, "End sandboxes' processes, and keep their files",
       "`start` brings the files back.");
CHANGE(start, "Start stopped sandboxes on the files that they had",
       "No process comes back.");
CHANGE(restore, "Bring sandboxes back from their last saved state",
       "This is for one that has failed or was killed.");

static int rollback(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	json_auto_t *body =
		json_pack("{sb}", "auto_restart", !cli_flag(args, "stopped"));

	if (text_set(body, "snapshot_name", args->operands.items[1], e) < 0 ||
	    api_open(&api, args, e) < 0)
		return -1;
	return sandbox_act(&api, args->operands.items[0], "rollback", body, e);
}

const struct cli_command sandbox_rollback_command = {
	.name = "sandbox rollback",
	.operands = "SANDBOX SNAPSHOT",
	.summary = "Take a sandbox back to one of its snapshots",
	.details =
		"What it has done since is lost. It keeps the policy that it has now.\n"
		"See `airlock sandbox snapshots SANDBOX` for the ids.",
	.options =
		(const struct cli_option[]){
			{"stopped", NULL, "Do not start it again"},
			OPTION_JSON("the operation"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 2,
	.max_operands = 2,
	.run = rollback,
};

/* Prints it once it has started. */
static int await_fork(struct api *a, const char *id, struct err *e)
{
	AUTO(freep) char *path = sandbox_path(id);

	for (;; usleep(FORK_POLL_US)) {
		json_auto_t *sandbox = NULL;

		if (api_call(a, &(struct api_request){"GET", path}, &sandbox,
			     e) < 0)
			return -1;
		const char *state = text_of(sandbox, "state");
		if (strcmp(state, "creating") == 0 ||
		    strcmp(state, "starting") == 0 ||
		    strcmp(state, "restoring") == 0)
			continue;
		if (strcmp(state, "failed") == 0)
			return err_set(e, ERR_FAILED, "it failed: %s",
				       sandbox_condition(sandbox, "ready"));
		return cli_flag(a->args, "json") ? print_json(sandbox, e)
						 : print_text(id, e);
	}
}

static int fork_sandbox(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	const char *given = cli_value(args, "count");
	json_auto_t *accepted = NULL;
	json_auto_t *op = NULL;
	uint64_t count = 1;
	int status = 0;

	if (given != NULL &&
	    (!slice_to_u64(slice_str(given), FORKS_MAX, &count) || count == 0))
		return cli_misuse(args, "--count takes a number from 1 to 100");

	json_auto_t *body = json_pack("{sI}", "count", (json_int_t)count);
	if (api_open(&api, args, e) < 0 ||
	    sandbox_ask(&api, args->operands.items[0], "fork", body, &accepted,
			e) < 0 ||
	    api_await(&api, accepted, &op, e) < 0)
		return -1;

	const json_t *ids = json_object_get(accepted, "sandbox_ids");
	for (size_t i = 0; i < json_array_size(ids); i++) {
		const char *id = json_string_value(json_array_get(ids, i));

		if (id != NULL && await_fork(&api, id, e) < 0) {
			log_say("%s: %s", id, e->text);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

const struct cli_command sandbox_fork_command = {
	.name = "sandbox fork",
	.operands = "SANDBOX",
	.summary = "Copy a sandbox as it is now, and print each copy's id",
	.details =
		"A microVM's copies have its processes too; on the namespace runtime, only its files.",
	.options =
		(const struct cli_option[]){
			{"count", "N", "How many copies (default: 1)",
			 .letter = 'n'},
			OPTION_JSON("each copy"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 1,
	.max_operands = 1,
	.run = fork_sandbox,
};
