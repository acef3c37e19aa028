/* airlock sandbox pause, suspend, wake and their like; rollback and fork */
#include "base/log.h"
#include "base/mem.h"
#include "client/commands.h"
#include "client/sandboxes.h"

#define FORKS_MAX 100

static const char *verb_of(const struct api *a)
{
	return strchr(a->args->command->name, ' ') + 1;
}

static int change_one(struct api *a, const char *name, struct err *e)
{
	return sandbox_act(a, name, verb_of(a), NULL, e);
}

static int change(const struct cli_args *args, struct err *e)
{
	return for_each_operand(args, change_one, e);
}

static int describe(struct api *a, const char *name, json_t **out,
		    struct err *e)
{
	AUTO(freep) char *path = NULL;

	if (sandbox_find(a, name, &path, e) < 0)
		return -1;
	return api_call(a, &(struct api_request){"GET", path}, out, e);
}

static int report_loss(struct api *a, const char *name, struct err *e)
{
	json_auto_t *sandbox = NULL;

	if (describe(a, name, &sandbox, e) < 0)
		return -1;

	const json_t *all = json_object_get(sandbox, "conditions");
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *c = json_array_get(all, i);

		if (strcmp(text_of(c, "condition_type"), "state_preserved") ==
		    0)
			log_say("%s: %s", name, text_of(c, "message"));
	}
	return 0;
}

static int carry_one(struct api *a, const char *name, struct err *e)
{
	json_auto_t *body =
		json_pack("{sb}", "memory", !cli_flag(a->args, "files-only"));
	json_auto_t *before = NULL;

	if (describe(a, name, &before, e) < 0 ||
	    sandbox_act(a, name, verb_of(a), body, e) < 0)
		return -1;
	/* Ending a pause loses nothing, so any loss is an old one. */
	if (strcmp(text_of(before, "state"), "paused") == 0 &&
	    strcmp(verb_of(a), "suspend") != 0 &&
	    !cli_flag(a->args, "files-only"))
		return 0;
	return report_loss(a, name, e);
}

/* For the verbs that save or bring back memory, and so may lose it. */
static int carry(const struct cli_args *args, struct err *e)
{
	return for_each_operand(args, carry_one, e);
}

static const struct cli_option change_options[] = {
	OPTION_JSON("each operation"),
	OPTIONS_SERVER,
	{0},
};

static const struct cli_option carry_options[] = {
	OPTION_FILES_ONLY,
	OPTION_JSON("each operation"),
	OPTIONS_SERVER,
	{0},
};

/* The command has the name of the API's verb. */
#define VERB(verb, how, what, more)                                            \
	const struct cli_command sandbox_##verb##_command = {                  \
		.name = "sandbox " #verb,                                      \
		.operands = "SANDBOX...",                                      \
		.summary = (what),                                             \
		.details =                                                     \
			more "\nSANDBOX is an id, the end of one, or a name.", \
		.options = how##_options,                                      \
		.min_operands = 1,                                             \
		.max_operands = CLI_UNLIMITED,                                 \
		.run = (how),                                                  \
	}

VERB(pause, change, "Freeze sandboxes, which stay in memory",
     "`wake` undoes it.");
VERB(suspend, carry, "Save sandboxes to disk, and free their memory",
     "`wake` undoes it. On the namespace runtime only files are saved.");
VERB(wake, carry, "Let paused or suspended sandboxes run on",
     "One that has been stopped needs `start`.");
VERB(resume, carry, "The same as wake",
     "One that has been stopped needs `start`.");
VERB(stop, change, "End sandboxes' processes, and keep their files",
     "`start` brings the files back.");
VERB(kill, change, "End sandboxes at once, and save nothing",
     "`start` brings back what was last saved.");
VERB(start, carry, "Start sandboxes again from what was last saved",
     "One that was never saved starts afresh.");
VERB(restore, carry, "The same as start",
     "One that was never saved starts afresh.");

static int rollback(const struct cli_args *args, struct err *e)
{
	AUTO(api_close) struct api api = {0};
	json_auto_t *body =
		json_pack("{sb sb}", "auto_restart", !cli_flag(args, "stopped"),
			  "memory", !cli_flag(args, "files-only"));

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
		"SNAPSHOT is an id, a label or a name; see `airlock sandbox snapshots`.",
	.options =
		(const struct cli_option[]){
			{"stopped", NULL, "Do not start it again"},
			OPTION_FILES_ONLY,
			OPTION_JSON("the operation"),
			OPTIONS_SERVER,
			{0},
		},
	.min_operands = 2,
	.max_operands = 2,
	.run = rollback,
};

/* Prints it once it runs. */
static int await_fork(struct api *a, const json_t *accepted, struct err *e)
{
	json_auto_t *op = NULL;

	if (api_await(a, accepted, &op, e) < 0)
		return -1;
	return sandbox_print(a, text_of(accepted, "sandbox_id"), e);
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

	const json_t *forks = json_object_get(accepted, "forks");
	for (size_t i = 0; i < json_array_size(forks); i++) {
		const json_t *one = json_array_get(forks, i);

		if (await_fork(&api, one, e) < 0) {
			log_say("%s: %s", text_of(one, "sandbox_id"), e->text);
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
		"A microVM's copies have its processes too; on the namespace runtime, only its\n"
		"files.",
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
